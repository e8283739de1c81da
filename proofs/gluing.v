(* The sheaf condition for sections that give a value to each point of an open:
   over a finite cover, sections that agree on overlaps glue, and in one way only. *)
From Coq Require Import List Arith Lia.
Import ListNotations.

Section Gluing.
  Context {Point Value : Type}.

  (* A member of a cover, with its section. The values outside the open mean nothing. *)
  Record member := { holds : Point -> bool; section : Point -> Value }.

  Definition covers (cover : list member) (target : Point -> Prop) : Prop :=
    forall x, target x <-> exists m, In m cover /\ holds m x = true.

  Definition agree (a b : member) : Prop :=
    forall x, holds a x = true -> holds b x = true -> section a x = section b x.

  (* Only the pairs i < j are compared. *)
  Definition compatible : list member -> Prop := ForallOrdPairs agree.

  (* A section over the target is a partial function: there may be no value to give outside. *)
  Definition restricts_to_each (cover : list member) (whole : Point -> option Value) : Prop :=
    forall m x, In m cover -> holds m x = true -> whole x = Some (section m x).

  (* Each point takes its value from the first member that holds it. *)
  Definition glue (cover : list member) (x : Point) : option Value :=
    option_map (fun m => section m x) (find (fun m => holds m x) cover).

  Theorem compatible_sections_glue cover target :
    covers cover target -> compatible cover ->
    restricts_to_each cover (glue cover) /\ forall x, target x <-> glue cover x <> None.
  Proof.
    intros covered agreeing. assert (restricts : restricts_to_each cover (glue cover)).
    { intros m x listed inside. unfold glue. destruct (find _ cover) as [first|] eqn:found; simpl.
      - apply find_some in found as [also there]. f_equal.
        destruct (ForallOrdPairs_In agreeing _ _ listed also) as [->|[same|same]];
          [reflexivity|symmetry; auto|auto].
      - apply (find_none _ _ found) in listed. congruence. }
    split; [exact restricts|]. intros x. rewrite (covered x). split.
    - intros (m & listed & inside). now rewrite (restricts m).
    - unfold glue. destruct (find _ cover) as [first|] eqn:found; [|easy].
      exists first. exact (find_some _ _ found).
  Qed.

  Theorem gluing_is_unique cover target one other :
    covers cover target -> restricts_to_each cover one -> restricts_to_each cover other ->
    forall x, target x -> one x = other x.
  Proof.
    intros covered on_one on_other x (m & listed & inside)%covered.
    now rewrite (on_one m), (on_other m).
  Qed.

  (* So a mismatch on an overlap is a true obstruction. *)
  Theorem only_compatible_sections_glue cover whole :
    restricts_to_each cover whole -> compatible cover.
  Proof.
    intros restricts. apply ForallPairs_ForallOrdPairs. intros a b has_a has_b x in_a in_b.
    pose proof (restricts a x has_a in_a). pose proof (restricts b x has_b in_b). congruence.
  Qed.
End Gluing.

Example two_overlapping_opens :
  let cover := [ {| holds := fun x => x <=? 1; section := fun x => x * x |};
                 {| holds := fun x => andb (1 <=? x) (x <=? 2); section := fun x => 2 - x |} ] in
  covers cover (fun x => x <= 2) /\ compatible cover /\
  map (glue cover) [0; 1; 2; 3] = [Some 0; Some 1; Some 0; None].
Proof.
  intros cover. split; [|split; [|reflexivity]].
  - intros x. rewrite <- existsb_exists.
    destruct x as [|[|[|x]]]; simpl; split; easy || lia.
  - repeat constructor. now intros [|[|x]].
Qed.

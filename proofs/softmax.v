(* Online softmax and flash attention equal their definitions, over the reals, for any split of a
   row into tiles. Keys may be masked, and so may whole tiles. *)
From Coq Require Import Reals List Lra.
Import ListNotations.
Open Scope R_scope.

(* None is minus infinity. *)
Definition score := option R.
(* A key's score, and one coordinate of its value. *)
Definition key := (score * R)%type.

Definition exp_of (x : score) : R := match x with Some s => exp s | None => 0 end.

Fixpoint sum_over (f : key -> R) (keys : list key) : R :=
  match keys with [] => 0 | k :: rest => f k + sum_over f rest end.

Definition softmax (row : list key) (k : key) : R :=
  exp_of (fst k) / sum_over (fun each => exp_of (fst each)) row.

Definition attention (row : list key) : R := sum_over (fun k => softmax row k * snd k) row.

Definition greater (x y : score) : score :=
  match x, y with Some s, Some t => Some (Rmax s t) | None, _ => y | _, None => x end.

Definition greatest (start : score) (keys : list key) : score :=
  fold_right (fun k => greater (fst k)) start keys.

(* exp (x - top). While top is minus infinity, a kernel must guard this so that it is zero. *)
Definition shifted (x top : score) : R :=
  match x, top with Some s, Some t => exp (s - t) | _, _ => 0 end.

Record running := { top : score; normaliser : R; weighted : R }.

Definition take_tile (so_far : running) (tile : list key) : running :=
  let new_top := greatest (top so_far) tile in
  let rescale := shifted (top so_far) new_top in
  {| top := new_top;
     normaliser := rescale * normaliser so_far + sum_over (fun k => shifted (fst k) new_top) tile;
     weighted :=
       rescale * weighted so_far + sum_over (fun k => shifted (fst k) new_top * snd k) tile |}.

Definition online (tiles : list (list key)) : running :=
  fold_left take_tile tiles {| top := None; normaliser := 0; weighted := 0 |}.

Lemma sum_over_app f l r : sum_over f (l ++ r) = sum_over f l + sum_over f r.
Proof. induction l; simpl; lra. Qed.

Lemma sum_over_scaled f g c keys :
  (forall k, In k keys -> f k * c = g k) -> sum_over f keys * c = sum_over g keys.
Proof.
  induction keys as [|k rest IH]; simpl; intros each; [ring|]. rewrite <- each, <- IH; auto. ring.
Qed.

Lemma greatest_is_none start keys :
  greatest start keys = None -> start = None /\ forall k, In k keys -> fst k = None.
Proof.
  induction keys as [|[[s|] value] rest IH]; simpl; [easy|now destruct (greatest start rest)|].
  intros [? all]%IH. split; [assumption|]. intros k [<-|]; auto.
Qed.

Lemma unshifted x t : (t = None -> x = None) -> shifted x t * exp_of t = exp_of x.
Proof.
  destruct x as [s|], t as [t|]; simpl; intros below; try ring; [|now discriminate below].
  rewrite <- exp_plus. f_equal. ring.
Qed.

Definition summarises (state : running) (row : list key) : Prop :=
  normaliser state * exp_of (top state) = sum_over (fun k => exp_of (fst k)) row /\
  weighted state * exp_of (top state) = sum_over (fun k => exp_of (fst k) * snd k) row.

Lemma tile_is_taken state row tile :
  summarises state row -> summarises (take_tile state tile) (row ++ tile).
Proof.
  intros [total values]. unfold summarises. rewrite !sum_over_app, <- total, <- values. simpl.
  pose proof (greatest_is_none (top state) tile) as none. set (t := greatest _ _) in *.
  rewrite <- (unshifted (top state) t) by tauto.
  assert (each : forall k, In k tile -> shifted (fst k) t * exp_of t = exp_of (fst k)).
  { intros k member. apply unshifted. intros [_ all]%none. auto. }
  split; rewrite Rmult_plus_distr_r; (f_equal; [ring|]);
    apply sum_over_scaled; intros k <-%each; ring.
Qed.

Lemma online_summarises tiles : summarises (online tiles) (concat tiles).
Proof.
  induction tiles as [|tile tiles IH] using rev_ind; [split; simpl; ring|].
  unfold online. rewrite fold_left_app, concat_app. simpl. rewrite app_nil_r.
  now apply tile_is_taken.
Qed.

Lemma term_le_normaliser row k :
  In k row -> exp_of (fst k) <= sum_over (fun each => exp_of (fst each)) row.
Proof.
  assert (nonnegative : forall x, 0 <= exp_of x).
  { intros [s|]; [apply Rlt_le, exp_pos|apply Rle_refl]. }
  intros (l & r & ->)%in_split. rewrite sum_over_app. simpl.
  assert (sums : forall keys, 0 <= sum_over (fun each => exp_of (fst each)) keys).
  { induction keys; simpl; auto using Rle_refl, Rplus_le_le_0_compat. }
  pose proof (sums l). pose proof (sums r). lra.
Qed.

Theorem online_softmax_equals_softmax tiles :
  let row := concat tiles in
  let final := online tiles in
  (exists s value, In (Some s, value) row) ->
  0 < normaliser final /\
  (forall k, shifted (fst k) (top final) / normaliser final = softmax row k) /\
  weighted final / normaliser final = attention row.
Proof.
  intros row final (s & value & unmasked%term_le_normaliser).
  destruct (online_summarises tiles) as [total values]. fold row final in total, values.
  pose proof (exp_pos s). unfold attention, softmax. rewrite <- total in *.
  destruct (top final) as [t|]; simpl in unmasked; [|lra].
  assert (0 < exp_of (Some t)) by apply exp_pos.
  assert (0 < normaliser final) by (simpl in *; nra). repeat split; [assumption| |].
  - intros k. rewrite <- (unshifted (fst k) (Some t)) by discriminate. field. lra.
  - rewrite <- (sum_over_scaled (fun k => exp_of (fst k) * snd k) _
                  (/ (normaliser final * exp_of (Some t)))).
    + rewrite <- values. field. lra.
    + intros k _. field. lra.
Qed.

Example a_masked_tile_comes_first :
  let tiles := [[(None, 9)]; [(Some 1, 2); (Some 3, 4)]; []; [(Some 5, 6)]] in
  weighted (online tiles) / normaliser (online tiles) = attention (concat tiles).
Proof. apply online_softmax_equals_softmax. exists 1, 2. simpl. auto. Qed.

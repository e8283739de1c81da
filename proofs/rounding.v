(* Binary floats of any precision with gradual underflow, and the ways in which a kernel rounds.
   Sums under any of them are instances of the error model. *)
From Flocq Require Import Relative Plus_error.
From Assay Require Export error_model.

Notation two_to := (bpow radix2).

Section Format.
  (* The least subnormal is 2^emin. So f32 has emin = -149 and precision = 24. *)
  Variables emin precision : Z.
  Context {positive_precision : Prec_gt_0 precision}.

  Definition is_float : R -> Prop := generic_format radix2 (FLT_exp emin precision).
  Definition rounded (direction : R -> Z) : R -> R :=
    round radix2 (FLT_exp emin precision) direction.
  Definition unit_roundoff : R := two_to (- precision).
  Definition epsilon : R := two_to (1 - precision).
  Definition least_normal : R := two_to (emin + precision - 1).

  (* Ties may go either way. *)
  Definition nearest (x v : R) : Prop := exists tie, v = rounded (Znearest tie) x.
  Definition any_direction (x v : R) : Prop :=
    exists direction, Valid_rnd direction /\ v = rounded direction x.
  Definition upward (x v : R) : Prop := v = rounded Zceil x.

  (* A result below [floor] may also be flushed to zero. *)
  Definition or_flushed (floor : R) (rounds : R -> R -> Prop) (x v : R) : Prop :=
    rounds x v \/ Rabs x < floor /\ v = 0.

  Lemma nearest_is_a_direction x v : nearest x v -> any_direction x v.
  Proof. intros [tie ->]. exists (Znearest tie). auto with typeclass_instances. Qed.

  Lemma upward_is_a_direction x v : upward x v -> any_direction x v.
  Proof. intros ->. exists Zceil. auto with typeclass_instances. Qed.

  Lemma result_is_float x v : any_direction x v -> is_float v.
  Proof. intros (? & ? & ->). apply generic_format_round; auto with typeclass_instances. Qed.

  Lemma float_is_kept x v : is_float x -> any_direction x v -> v = x.
  Proof. intros float (? & ? & ->). now apply round_generic. Qed.

  Lemma power_is_float e : (emin <= e)%Z -> is_float (two_to e).
  Proof. now apply generic_format_FLT_bpow. Qed.

  Lemma zero_is_float : is_float 0.
  Proof. apply generic_format_0. Qed.

  Lemma multiple_is_float k e :
    (emin <= e)%Z -> (Z.abs k <= 2 ^ precision)%Z -> is_float (IZR k * two_to e).
  Proof.
    intros large [small|edge]%Zle_lt_or_eq.
    - apply generic_format_FLT. now exists (Float radix2 k e).
    - apply generic_format_abs_inv. pose proof positive_precision as positive. red in positive.
      rewrite Rabs_mult, <- abs_IZR, edge, Rabs_pos_eq by apply bpow_ge_0.
      rewrite (IZR_Zpower radix2), <- bpow_plus by lia. apply power_is_float. lia.
  Qed.

  Definition errs_by (u tiny : R) (rounds : R -> R -> Prop) : Prop :=
    forall x v, rounds x v ->
      any_direction x v /\
      (Rabs (v - x) <= u * Rabs x \/ Rabs x < least_normal /\ Rabs (v - x) <= tiny).

  Lemma subnormal_ulp x :
    Rabs x < least_normal -> ulp radix2 (FLT_exp emin precision) x = two_to emin.
  Proof.
    intros small. apply ulp_FLT_small; [assumption|].
    apply (Rlt_le_trans _ _ _ small), bpow_le. lia.
  Qed.

  Lemma nearest_errs : errs_by unit_roundoff (two_to emin / 2) nearest.
  Proof.
    intros x v near. split; [now apply nearest_is_a_direction|]. destruct near as [tie ->].
    destruct (Rle_or_lt least_normal (Rabs x)) as [normal|small]; [left|right].
    - eapply Rle_trans; [now apply relative_error_N_FLT|].
      unfold unit_roundoff. rewrite bpow_plus. change (two_to 1) with 2. lra.
    - split; [exact small|]. eapply Rle_trans.
      + apply error_le_half_ulp; auto with typeclass_instances.
      + rewrite subnormal_ulp by exact small. lra.
  Qed.

  Lemma upward_errs : errs_by epsilon (two_to emin) upward.
  Proof.
    intros x v up. split; [now apply upward_is_a_direction|]. rewrite up.
    assert (error : Rabs (rounded Zceil x - x) <= ulp radix2 (FLT_exp emin precision) x)
      by (apply error_le_ulp; auto with typeclass_instances).
    destruct (Rle_or_lt least_normal (Rabs x)) as [normal|small]; [left|right].
    - rewrite Rmult_comm. now apply (Rle_trans _ _ _ error), ulp_FLT_le.
    - now rewrite subnormal_ulp in error.
  Qed.

  Section ToModel.
    Variables (rounds : R -> R -> Prop) (u underflow share tiny floor : R).
    Context (errs : errs_by u underflow rounds) (u_nonnegative : 0 <= u).
    Context (share_nonnegative : 0 <= share) (tiny_nonnegative : 0 <= tiny).
    Context (floor_is_float : is_float floor) (always_rounds : forall x, exists v, rounds x v).

    Let model := modelled u share tiny floor.
    (* A term either needs no rounding, or the model pays for one. *)
    Let paid (x : R) : Prop := is_float x \/ u <= share /\ underflow <= tiny.

    Lemma exact_addition a b v : v = a + b -> adds_to u a b v.
    Proof.
      intros ->. split; [|reflexivity]. rewrite Rminus_diag_eq, Rabs_R0 by reflexivity.
      apply Rmult_le_pos, Rabs_pos; assumption.
    Qed.

    Lemma exact_term x : model [x] x.
    Proof.
      apply model_term; [|easy]. rewrite Rminus_diag_eq, Rabs_R0 by reflexivity.
      pose proof (Rabs_pos x). nra.
    Qed.

    (* A subnormal sum of two floats is exact. *)
    Lemma float_addition a b v : is_float a -> is_float b -> rounds (a + b) v -> adds_to u a b v.
    Proof.
      intros float_a float_b [direction [near|[small _]]]%errs.
      - split; [exact near|]. intros zero. apply float_is_kept, direction.
        destruct zero as [-> | ->]; now rewrite ?Rplus_0_l, ?Rplus_0_r.
      - apply exact_addition, float_is_kept, direction.
        apply FLT_format_plus_small; try assumption.
        apply Rlt_le, (Rlt_le_trans _ _ _ small), bpow_le. lia.
    Qed.

    Lemma rounded_term x v : paid x -> rounds x v -> model [x] v.
    Proof.
      intros [float|[]] [direction error]%errs.
      - rewrite (float_is_kept _ _ float direction). apply exact_term.
      - apply model_term; [pose proof (Rabs_pos x); destruct error as [|[]]; nra|].
        intros ->. exact (float_is_kept _ _ zero_is_float direction).
    Qed.

    Lemma fused_term x rest a v :
      paid x -> is_float a -> model rest a -> rounds (x + a) v -> model ([x] ++ rest) v.
    Proof.
      intros payment float_a on_rest step.
      assert (is_float x \/ x <> 0 /\ underflow <= tiny) as [float|[nonzero covered]].
      { destruct (Req_dec x 0) as [->|]; [left; apply zero_is_float|]. destruct payment; tauto. }
      { apply model_add with x a; [apply exact_term|exact on_rest|now apply float_addition]. }
      destruct (Req_dec a 0) as [->|live].
      { rewrite Rplus_0_r in step.
        apply model_add with v 0; [now apply rounded_term|exact on_rest|].
        apply exact_addition. ring. }
      destruct (errs _ _ step) as [_ [near|[_ near]]].
      - apply model_add with x a; [apply exact_term|exact on_rest|]. split; tauto.
      - (* The underflow is booked as an error in the term. *)
        apply model_add with (v - a) a; [|exact on_rest|apply exact_addition; ring].
        apply model_term; [|easy]. replace (v - a - x) with (v - (x + a)) by ring.
        pose proof (Rabs_pos x). nra.
    Qed.

    Lemma maybe_flushed terms x v :
      or_flushed floor rounds x v -> (forall y, rounds x y -> model terms y) ->
      is_float v /\ model terms v.
    Proof.
      intros [step|[small ->]] unflushed.
      - split; [apply (result_is_float x), errs|apply unflushed]; exact step.
      - split; [apply zero_is_float|]. destruct (always_rounds x) as [y step].
        apply model_flush with y; [now apply unflushed|].
        destruct (errs _ _ step) as [(? & ? & ->) _].
        apply abs_round_le_generic; auto with typeclass_instances real.
    Qed.

    Lemma accumulates_in_model terms v :
      accumulates (or_flushed floor rounds) terms v -> Forall paid terms ->
      is_float v /\ model terms v.
    Proof.
      induction 1 as
        [|x v step|l r a b v _ on_l _ on_r step|x rest a v _ IH step|l r v shuffle _ IH];
        intros all.
      - split; [apply zero_is_float|apply model_empty].
      - apply (maybe_flushed _ _ _ step). intros y. apply rounded_term, (Forall_inv all).
      - apply Forall_app in all as [[]%on_l []%on_r].
        apply (maybe_flushed _ _ _ step). intros y ?.
        apply model_add with a b; auto using float_addition.
      - destruct (IH (Forall_inv_tail all)). apply (maybe_flushed _ _ _ step). intros y.
        apply fused_term; [exact (Forall_inv all)|assumption..].
      - destruct (IH (Forall_unshuffled _ _ _ shuffle all)).
        split; [assumption|now apply model_reorder with l].
    Qed.
  End ToModel.
End Format.

(* The contract's clause of zero tolerance: few enough multiples of one power of two add up exactly,
   in any order, whichever way each operation rounds. *)
From Assay Require Export error_bounds.

Definition multiple_of_power (e : Z) (x : R) : Prop := exists k, x = IZR k * two_to e.

Lemma multiples_add e x y :
  multiple_of_power e x -> multiple_of_power e y -> multiple_of_power e (x + y).
Proof. intros [j ->] [k ->]. exists (j + k)%Z. rewrite plus_IZR. ring. Qed.

Lemma multiples_multiply d e x y :
  multiple_of_power d x -> multiple_of_power e y -> multiple_of_power (d + e) (x * y).
Proof. intros [j ->] [k ->]. exists (j * k)%Z. rewrite mult_IZR, bpow_plus. ring. Qed.

Lemma total_is_multiple e terms :
  Forall (multiple_of_power e) terms -> multiple_of_power e (total terms).
Proof. induction 1; [exists 0%Z; simpl; ring|now apply multiples_add]. Qed.

Section Designed.
  Variables (emin precision : Z) (floor : R).
  Context {positive_precision : Prec_gt_0 precision}.

  Let rounds := or_flushed floor (any_direction emin precision).

  Lemma total_is_kept e terms v :
    (emin <= e)%Z -> floor <= two_to e ->
    Forall (multiple_of_power e) terms -> mass terms <= two_to precision * two_to e ->
    rounds (total terms) v -> v = total terms.
  Proof.
    intros representable normal [k multiple]%total_is_multiple light.
    apply (Rle_trans _ _ _ (total_le_mass terms)) in light.
    assert (size : Rabs (total terms) = IZR (Z.abs k) * two_to e).
    { now rewrite multiple, Rabs_mult, abs_IZR, (Rabs_pos_eq (two_to e)) by apply bpow_ge_0. }
    pose proof (bpow_gt_0 radix2 e). intros [step|[small ->]].
    - apply (float_is_kept emin precision), step. rewrite multiple.
      apply multiple_is_float; try assumption. apply le_IZR.
      rewrite (IZR_Zpower radix2) by now apply Z.lt_le_incl. nra.
    - assert (Z.abs k < 1)%Z by (apply lt_IZR; nra).
      rewrite multiple. replace k with 0%Z by lia. ring.
  Qed.

  Theorem designed_sum_exact e terms v :
    (emin <= e)%Z -> floor <= two_to e ->
    Forall (multiple_of_power e) terms -> mass terms <= two_to precision * two_to e ->
    accumulates rounds terms v -> v = total terms.
  Proof.
    intros representable normal multiples light order. revert multiples light.
    induction order as
      [|x v step|l r a b v _ on_l _ on_r step|x rest a v _ IH step|l r v shuffle _ IH];
      intros multiples light.
    - reflexivity.
    - apply (total_is_kept e); try assumption. simpl. now rewrite Rplus_0_r.
    - apply (total_is_kept e); try assumption.
      apply Forall_app in multiples as []. rewrite mass_app in light.
      pose proof (mass_nonnegative l). pose proof (mass_nonnegative r).
      rewrite total_app, <- on_l, <- on_r; assumption || lra.
    - apply (total_is_kept e); try assumption. simpl in *. pose proof (Rabs_pos x).
      rewrite <- IH; [exact step|exact (Forall_inv_tail multiples)|lra].
    - rewrite <- (total_shuffled _ _ shuffle). rewrite <- (mass_shuffled _ _ shuffle) in light.
      eauto using Forall_unshuffled.
  Qed.

  Theorem designed_dot_exact d e pairs v :
    (emin <= d + e)%Z -> floor <= two_to (d + e) ->
    Forall (fun pair => multiple_of_power d (fst pair) /\ multiple_of_power e (snd pair)) pairs ->
    mass (products pairs) <= two_to precision * two_to (d + e) ->
    accumulates rounds (products pairs) v -> v = total (products pairs).
  Proof.
    intros representable normal multiples. apply designed_sum_exact; try assumption.
    apply Forall_map. revert multiples. apply Forall_impl. intros pair [].
    now apply multiples_multiply.
  Qed.
End Designed.

Lemma nearest_is_any_rounding emin precision floor terms v :
  accumulates (or_flushed floor (nearest emin precision)) terms v ->
  accumulates (or_flushed floor (any_direction emin precision)) terms v.
Proof.
  apply accumulates_weaken. intros x y [near|flushed]; [left|now right].
  now apply nearest_is_a_direction.
Qed.

(* Both are at the edge: the magnitudes add up to 2^24. *)
Example integers_add_exactly v : accumulates rounds_in_f32 [16777213; -2; 1] v -> v = 16777212.
Proof.
  intros order%nearest_is_any_rounding.
  apply (designed_sum_exact _ _ _ 0) in order; [simpl in order; lra|easy|now apply bpow_le| |].
  - repeat apply Forall_cons; try apply Forall_nil; eexists; symmetry; apply Rmult_1_r.
  - simpl mass. rewrite <- !abs_IZR. simpl. lra.
Qed.

Example integers_multiply_exactly v :
  accumulates rounds_in_f32 (products [(4095, 4097); (-1, 1)]) v -> v = 16777214.
Proof.
  intros order%nearest_is_any_rounding.
  apply (designed_dot_exact _ _ _ 0 0) in order; [simpl in order; lra|easy|now apply bpow_le| |].
  - repeat apply Forall_cons; try apply Forall_nil; split; cbn [fst snd];
      eexists; symmetry; apply Rmult_1_r.
  - simpl mass. rewrite <- !mult_IZR, <- !abs_IZR. simpl. lra.
Qed.

(* The error that the contract admits for a sum and for a dot product, in any order.
   [growth] is Precision::growth in oracle/error_model.h, and [charge] is charged in estimate.h. *)
From Assay Require Export rounding.

Definition gamma (u : R) (n : nat) : R := (1 + u) ^ n - 1.

Definition growth (u : R) (n : nat) : R :=
  let first_order := INR n * u in
  if Rle_bool first_order 1 then first_order * (1 + first_order) else exp first_order.

(* The arguments from [terms] to [underflow] are the fields of Debt, and [result] bounds the true
   result's magnitude. Subtraction of naturals stops at zero. *)
Definition charge (grow : nat -> R) (u floor : R) (terms scalings : nat)
    (mass underflow result : R) : R :=
  let error := grow (terms - 2 + scalings)%nat * mass + underflow in
  if (2 <=? terms)%nat then error + u * (result + error) + INR terms * floor else error + floor.

Lemma gamma_nonnegative u n : 0 <= u -> 0 <= gamma u n.
Proof. intros. unfold gamma. pose proof (pow_R1_Rle (1 + u) n). lra. Qed.

Lemma second_order_covers u n :
  0 <= u -> INR n * u <= 1 -> gamma u n <= INR n * u * (1 + INR n * u).
Proof.
  intros nonnegative. unfold gamma. induction n as [|n IH]; [simpl; lra|].
  rewrite S_INR, Rmult_plus_distr_r. simpl pow.
  pose proof (Rmult_le_pos _ _ (pos_INR n) nonnegative). set (x := INR n * u) in *. intros small.
  assert ((1 + u) * (1 + u) ^ n <= (1 + u) * (1 + x * (1 + x))) by (apply Rmult_le_compat_l; lra).
  assert (0 <= x * u * (1 - x)) by (repeat apply Rmult_le_pos; lra || apply pos_INR). nra.
Qed.

Lemma exponential_covers u n : 0 <= u -> (1 + u) ^ n <= exp (INR n * u).
Proof.
  intros nonnegative. induction n as [|n IH]; [simpl; rewrite Rmult_0_l, exp_0; lra|].
  rewrite S_INR, Rmult_plus_distr_r, Rmult_1_l, exp_plus, (Rmult_comm (exp _)).
  apply Rmult_le_compat; [lra|apply pow_le; lra|apply exp_ineq1_le|exact IH].
Qed.

Theorem growth_covers_roundings u n : 0 <= u -> gamma u n <= growth u n.
Proof.
  intros nonnegative. unfold growth. destruct (Rle_bool_spec (INR n * u) 1).
  - now apply second_order_covers.
  - pose proof (exponential_covers u n nonnegative). unfold gamma. lra.
Qed.

Section Bounds.
  Variables emin precision floor_exponent : Z.
  Context {positive_precision : Prec_gt_0 precision} (floor_is_float : (emin <= floor_exponent)%Z).

  Let u := unit_roundoff precision.
  (* The least normal number where results may be flushed, and else the least subnormal. *)
  Let floor := two_to floor_exponent.
  Let rounds := or_flushed floor (nearest emin precision).

  Let u_nonnegative : 0 <= u := bpow_ge_0 _ _.

  Lemma nearest_in_model share tiny terms v :
    0 <= share -> 0 <= tiny -> accumulates rounds terms v ->
    Forall (fun x => is_float emin precision x \/ u <= share /\ two_to emin / 2 <= tiny) terms ->
    modelled u share tiny floor terms v.
  Proof.
    intros ? ? order paid.
    apply (accumulates_in_model emin precision (nearest emin precision) u (two_to emin / 2));
      try assumption.
    - now apply nearest_errs.
    - now apply power_is_float.
    - intros x. eexists. now exists Z.even.
  Qed.

  (* The two bounds, for any function at or above gamma. *)
  Section AnyGrowth.
    Variable grow : nat -> R.
    Context (covers : forall n, gamma u n <= grow n).

    Lemma grown_mass n terms most : mass terms <= most -> gamma u n * mass terms <= grow n * most.
    Proof. apply Rmult_le_compat; auto using gamma_nonnegative, mass_nonnegative. Qed.

    Lemma sum_within_charge terms v n most result :
      Forall (is_float emin precision) terms -> accumulates rounds terms v ->
      (nonzeros terms <= n)%nat -> mass terms <= most -> Rabs (total terms) <= result ->
      Rabs (v - total terms) <= charge grow u floor n 0 most 0 result.
    Proof.
      intros floats order count heavy size.
      apply (modelled_sharp_bound u 0 0 floor); try assumption; try lra; try apply bpow_ge_0.
      - apply nearest_in_model; try assumption; try lra. revert floats. apply Forall_impl. tauto.
      - rewrite Nat.add_0_r. pose proof (grown_mass (n - 2) _ _ heavy). unfold weight, gamma in *.
        lra.
    Qed.

    Lemma dot_within_charge terms v n most result :
      (1 + u) ^ n * (two_to emin / 2) <= floor -> accumulates rounds terms v ->
      (nonzeros terms <= n)%nat -> mass terms <= most -> Rabs (total terms) <= result ->
      Rabs (v - total terms) <= charge grow u floor n 1 most (INR (length terms) * floor) result.
    Proof.
      intros covered order count heavy size. pose proof (bpow_ge_0 radix2 emin).
      apply (modelled_sharp_bound u u (two_to emin / 2) floor);
        try assumption; try lra; try apply bpow_ge_0.
      - apply nearest_in_model; try assumption; try lra. apply Forall_forall. right. lra.
      - pose proof (grown_mass (n - 2 + 1) _ _ heavy) as relative.
        unfold gamma in relative. rewrite pow_add, pow_1 in relative.
        assert ((1 + u) ^ (n - 2) <= (1 + u) ^ n) by (apply Rle_pow; [lra|lia]).
        assert (0 <= (1 + u) ^ (n - 2)) by (apply pow_le; lra).
        assert (INR (nonzeros terms) * ((1 + u) ^ (n - 2) * (two_to emin / 2))
                <= INR (length terms) * floor).
        { apply Rmult_le_compat; [apply pos_INR|nra|apply le_INR, nonzeros_le_length|nra]. }
        unfold weight. lra.
    Qed.
  End AnyGrowth.

  (* [n], [most] and [result] are upper bounds, since the oracle has no more than those. *)
  Theorem sum_error_bound terms v n most result :
    Forall (is_float emin precision) terms ->
    accumulates rounds terms v ->
    (nonzeros terms <= n)%nat -> mass terms <= most -> Rabs (total terms) <= result ->
    Rabs (v - total terms) <= charge (growth u) u floor n 0 most 0 result.
  Proof. apply sum_within_charge. auto using growth_covers_roundings. Qed.

  (* The factors may be any reals. The first premise says that the floor covers a product's
     underflow, as later roundings magnify it; see [floor_covers_underflow]. *)
  Theorem dot_error_bound pairs v n most result :
    let terms := products pairs in
    (1 + u) ^ n * (two_to emin / 2) <= floor ->
    accumulates rounds terms v ->
    (nonzeros terms <= n)%nat -> mass terms <= most -> Rabs (total terms) <= result ->
    Rabs (v - total terms) <=
      charge (growth u) u floor n 1 most (INR (length pairs) * floor) result.
  Proof.
    intros terms. replace (length pairs) with (length terms) by apply map_length.
    apply dot_within_charge. auto using growth_covers_roundings.
  Qed.

  (* So up to 2^precision terms are covered by any floor above the least subnormal. *)
  Theorem floor_covers_underflow n :
    (emin < floor_exponent)%Z -> (Z.of_nat n <= 2 ^ precision)%Z ->
    (1 + u) ^ n * (two_to emin / 2) <= floor.
  Proof.
    intros above few%IZR_le. pose proof positive_precision as positive. red in positive.
    rewrite <- INR_IZR_INZ, (IZR_Zpower radix2) in few by lia.
    assert (small : INR n * u <= 1).
    { apply (Rle_trans _ _ _ (Rmult_le_compat_r u _ _ u_nonnegative few)).
      unfold u, unit_roundoff. rewrite <- bpow_plus, Z.add_opp_diag_r. apply Rle_refl. }
    pose proof (second_order_covers u n u_nonnegative small). unfold gamma in *.
    pose proof (Rmult_le_pos _ _ (pos_INR n) u_nonnegative).
    assert ((1 + u) ^ n <= 3) by nra.
    assert (twice : two_to (emin + 1) <= floor) by (apply bpow_le; lia).
    rewrite bpow_plus in twice. change (two_to 1) with 2 in twice.
    pose proof (bpow_ge_0 radix2 emin). nra.
  Qed.

  (* The oracle cuts its interval at zero where all terms have one sign. *)
  Theorem sum_keeps_sign terms v :
    accumulates rounds terms v ->
    (Forall (fun x => 0 <= x) terms -> 0 <= v) /\ (Forall (fun x => x <= 0) terms -> v <= 0).
  Proof.
    intros order. split; intros all; revert order all.
    - apply (accumulates_keeps _ (fun x => 0 <= x)); [intros; lra..|].
      intros x y ? [[tie ->]|[_ ->]]; [|lra].
      apply round_ge_generic; auto using generic_format_0 with typeclass_instances.
    - apply (accumulates_keeps _ (fun x => x <= 0)); [intros; lra..|].
      intros x y ? [[tie ->]|[_ ->]]; [|lra].
      apply round_le_generic; auto using generic_format_0 with typeclass_instances.
  Qed.
End Bounds.

#[export] Instance single_precision : Prec_gt_0 24 := eq_refl.
#[export] Instance double_precision : Prec_gt_0 53 := eq_refl.

Definition rounds_in_f32 := or_flushed (two_to (-126)) (nearest (-149) 24).

Lemma f32_has_an_order terms : exists v, accumulates rounds_in_f32 terms v.
Proof.
  apply some_order_exists with (rounded (-149) 24 ZnearestE). intros x. left. now eexists.
Qed.

Example growth_of_a_thousand : gamma (unit_roundoff 24) 1000 <= growth (unit_roundoff 24) 1000.
Proof. apply growth_covers_roundings, bpow_ge_0. Qed.

Example a_sum_with_a_subnormal :
  let terms := [two_to 0; two_to (-24); two_to (-149)] in
  let u := unit_roundoff 24 in
  exists v, accumulates rounds_in_f32 terms v /\ 0 <= v /\
    Rabs (v - total terms) <= charge (growth u) u (two_to (-126)) 3 0 (mass terms) 0 (mass terms).
Proof.
  intros terms u. destruct (f32_has_an_order terms) as [v order]. exists v.
  split; [exact order|]. split.
  - apply (sum_keeps_sign _ _ _ _ _ order). repeat apply Forall_cons; auto using bpow_ge_0.
  - apply (sum_error_bound (-149)); auto using total_le_mass, Rle_refl; try easy.
    + repeat apply Forall_cons; try apply Forall_nil; apply power_is_float; easy.
    + apply (nonzeros_le_length terms).
Qed.

Example a_dot_product_that_underflows :
  let terms := products [(3, 5); (two_to (-100), two_to (-100))] in
  let u := unit_roundoff 24 in
  let floor := two_to (-126) in
  exists v, accumulates rounds_in_f32 terms v /\
    Rabs (v - total terms) <=
      charge (growth u) u floor 2 1 (mass terms) (INR 2 * floor) (mass terms).
Proof.
  intros terms u floor. destruct (f32_has_an_order terms) as [v order]. exists v.
  split; [exact order|].
  apply (dot_error_bound (-149) 24 (-126) ltac:(easy) [_; _]); auto using total_le_mass, Rle_refl.
  - now apply floor_covers_underflow.
  - apply (nonzeros_le_length terms).
Qed.

(* The oracle's filter for dot products, rounding by rounding: contract in oracle/fast/contraction.cpp
   encloses the true value, and Bound in oracle/compare.cpp agrees with the exact path. *)
From Assay Require Export designed_sums.

(* One element of Lines, and the true value that it stands for. A given tensor has radius zero. *)
Record factor := { middle : R; radius : R; size : R; truth : R }.

Definition describes (x : factor) : Prop :=
  Rabs (truth x - middle x) <= radius x /\ Rabs (middle x) <= size x.

Definition terms_of (left right : factor -> R) (pairs : list (factor * factor)) : list R :=
  map (fun pair => left (fst pair) * right (snd pair)) pairs.

Lemma upward_never_lowers emin precision {_ : Prec_gt_0 precision} x :
  x <= rounded emin precision Zceil x.
Proof. apply round_UP_pt; auto with typeclass_instances. Qed.

Lemma upward_total emin precision {_ : Prec_gt_0 precision} terms v :
  accumulates (upward emin precision) terms v -> total terms <= v.
Proof.
  induction 1 as [|x v ->|l r a b v _ ? _ ? ->|x rest a v _ ? ->|l r v shuffle];
    rewrite ?total_app, <- ?(total_shuffled _ _ shuffle); simpl;
    try (eapply Rle_trans; [|now apply upward_never_lowers]); lra.
Qed.

Lemma sizes_cover_mass pairs :
  Forall (fun pair => describes (fst pair) /\ describes (snd pair)) pairs ->
  mass (terms_of middle middle pairs) <= total (terms_of size size pairs).
Proof.
  induction 1 as [|pair rest [[_ a] [_ b]]]; simpl; [lra|].
  apply Rplus_le_compat; [|assumption]. rewrite Rabs_mult. auto using Rmult_le_compat, Rabs_pos.
Qed.

Section Filter.
  (* The filter computes in f64 or long double, and adds magnitudes in f32 or long double. *)
  Variables emin precision size_emin size_precision : Z.
  Context {positive_precision : Prec_gt_0 precision} {positive_size : Prec_gt_0 size_precision}.
  Context (three_bits : (3 <= precision)%Z).

  Let up := rounded emin precision Zceil.
  Let down (x : R) := - up (- x).
  Let eps := epsilon precision.
  Let least := least_normal emin precision.

  (* The filter's bound on its own error, before it is rounded. *)
  Definition error_term (depth own_mass : R) : R :=
    (depth + 1) * eps * (1 + (depth + 1) * eps) * own_mass + depth * least.

  Definition own_error (depth own_mass quantum : R) : R :=
    let first_order := up (up (depth + 1) * eps) in
    let own_growth := up (first_order * up (1 + first_order)) in
    if (Req_bool own_mass 0 || Rlt_bool (up (own_mass * eps)) quantum)%bool then 0
    else up (up (own_growth * own_mass) + up (depth * least)).

  (* Zero where the filter knows of no power of two that divides a line. *)
  Definition is_quantum (pairs : list (factor * factor)) (quantum : R) : Prop :=
    quantum = 0 \/
    exists d e, quantum = down (two_to d * two_to e) /\
      Forall (fun pair => multiple_of_power d (middle (fst pair)) /\
                          multiple_of_power e (middle (snd pair))) pairs.

  Lemma le_up x y : x <= y -> x <= up y.
  Proof. intros le. now apply (Rle_trans _ _ _ le), upward_never_lowers. Qed.

  Lemma down_le x : down x <= x.
  Proof. unfold down. pose proof (le_up (- x) (- x)). lra. Qed.

  Lemma le_up_product a b x y : 0 <= a <= x -> 0 <= b <= y -> 0 <= a * b <= up (x * y).
  Proof. intros [] []. auto using Rmult_le_pos, le_up, Rmult_le_compat. Qed.

  Lemma upward_error terms v own_mass :
    INR (S (length terms)) * eps <= 1 -> accumulates (upward emin precision) terms v ->
    mass terms <= own_mass -> Rabs (v - total terms) <= error_term (INR (length terms)) own_mass.
  Proof.
    intros short order heavy. pose proof (bpow_ge_0 radix2 emin).
    assert (nonnegative : 0 <= eps) by apply bpow_ge_0.
    assert (model : modelled eps eps (two_to emin) 0 terms v).
    { apply (accumulates_in_model emin precision (upward emin precision) eps (two_to emin));
        try assumption.
      - now apply upward_errs.
      - apply zero_is_float.
      - now eexists.
      - revert order. apply accumulates_weaken. now left.
      - apply Forall_forall. right. lra. }
    apply modelled_plain_bound in model; try lra. apply (Rle_trans _ _ _ model).
    pose proof (second_order_covers eps _ nonnegative short) as covered.
    pose proof (gamma_nonnegative eps (S (length terms)) nonnegative) as grows.
    pose proof (nonzeros_le_length terms) as count.
    assert (widest : (1 + eps) ^ (nonzeros terms - 1) * weight eps (two_to emin) terms <=
                     (1 + eps) ^ length terms * weight eps (two_to emin) terms)
      by (apply grown_weight; assumption || lia).
    unfold gamma, error_term, weight in *. rewrite S_INR in *. simpl pow in *.
    set (first_order := (INR (length terms) + 1) * eps) in *.
    set (power := (1 + eps) ^ length terms) in *.
    assert (0 <= first_order) by (apply Rmult_le_pos; [pose proof (pos_INR (length terms))|]; lra).
    assert (0 <= power) by (apply pow_le; lra).
    assert (power <= 3) by (clear widest model; nra).
    assert (four : two_to (emin + 2) <= least) by (apply bpow_le; lia).
    rewrite bpow_plus in four. change (two_to 2) with 4 in four.
    assert (INR (nonzeros terms) * (power * two_to emin) <= INR (length terms) * least).
    { apply Rmult_le_compat; auto using pos_INR, le_INR, Rmult_le_pos.
      apply Rle_trans with (3 * two_to emin); [now apply Rmult_le_compat_r|lra]. }
    pose proof (Rmult_le_compat _ _ _ _ grows (mass_nonnegative terms) covered heavy). lra.
  Qed.

  Lemma massless_sum terms v :
    mass terms <= 0 -> accumulates (upward emin precision) terms v -> v = total terms.
  Proof.
    intros massless order. assert (zeros : Forall (fun x => x = 0) terms).
    { clear order. induction terms as [|x rest IH]; [constructor|]. simpl in massless.
      pose proof (Rabs_pos x). pose proof (mass_nonnegative rest).
      constructor; [apply Rabs_eq_R0|apply IH]; lra. }
    replace (total terms) with 0 by (clear - zeros; induction zeros; simpl; lra).
    revert order zeros. apply (accumulates_keeps _ (fun x => x = 0)); [intros; lra..|].
    intros x y -> ->. apply round_0; auto with typeclass_instances.
  Qed.

  (* A power of two that does not round down to zero is a float. *)
  Lemma surviving_power e : 0 < down (two_to e) -> (emin <= e)%Z.
  Proof.
    intros positive. apply (le_bpow radix2), Rle_trans with (2 := down_le _).
    apply (generic_format_ge_bpow radix2 (FLT_exp emin precision)); [|exact positive|].
    - intros. apply Z.le_max_r.
    - apply generic_format_opp, generic_format_round; auto with typeclass_instances.
  Qed.

  Lemma sum_below_quantum pairs v own_mass quantum :
    let terms := terms_of middle middle pairs in
    is_quantum pairs quantum -> mass terms <= own_mass -> up (own_mass * eps) < quantum ->
    accumulates (upward emin precision) terms v -> v = total terms.
  Proof.
    intros terms divides heavy below order. pose proof (mass_nonnegative terms).
    assert (0 < eps) by apply bpow_gt_0. pose proof (le_up _ _ (Rle_refl (own_mass * eps))).
    assert (positive : 0 < quantum) by nra.
    destruct divides as [|(d & e & -> & multiples)]; [lra|]. rewrite <- bpow_plus in *.
    apply (designed_sum_exact emin precision 0 (d + e)).
    - now apply surviving_power.
    - apply bpow_ge_0.
    - apply Forall_map. revert multiples. apply Forall_impl. intros pair [].
      now apply multiples_multiply.
    - pose proof (down_le (two_to (d + e))). pose proof (bpow_gt_0 radix2 precision).
      assert (two : two_to precision * eps = 2).
      { unfold eps, epsilon. now rewrite <- bpow_plus, Zplus_minus. }
      apply Rle_trans with (two_to precision * (own_mass * eps)); [|apply Rmult_le_compat_l; lra].
      replace (two_to precision * (own_mass * eps)) with (2 * own_mass) by (rewrite <- two; ring).
      lra.
    - revert order. apply accumulates_weaken. left. now apply upward_is_a_direction.
  Qed.

  Lemma own_error_covers pairs centre own_mass quantum :
    let terms := terms_of middle middle pairs in
    INR (S (length pairs)) * eps <= 1 -> is_quantum pairs quantum -> mass terms <= own_mass ->
    accumulates (upward emin precision) terms centre ->
    Rabs (centre - total terms) <= own_error (INR (length pairs)) own_mass quantum.
  Proof.
    intros terms short divides heavy order. unfold own_error.
    assert (exact : centre = total terms -> Rabs (centre - total terms) <= 0).
    { intros same. rewrite Rminus_diag_eq, Rabs_R0 by exact same. lra. }
    destruct (Req_bool_spec own_mass 0) as [->|_]; [now apply exact, massless_sum|].
    destruct (Rlt_bool_spec (up (own_mass * eps)) quantum) as [below|_].
    { now apply exact, (sum_below_quantum pairs centre own_mass quantum). }
    replace (length pairs) with (length terms) in * by apply map_length.
    apply (Rle_trans _ _ _ (upward_error _ _ _ short order heavy)).
    pose proof (pos_INR (length terms)). pose proof (mass_nonnegative terms).
    set (depth := INR (length terms)) in *.
    assert (first_order : 0 <= (depth + 1) * eps <= up (up (depth + 1) * eps)).
    { apply le_up_product; split; try apply le_up; try apply bpow_ge_0; lra. }
    apply le_up, Rplus_le_compat; [|apply le_up, Rle_refl].
    apply le_up_product; [|lra]. apply le_up_product; [exact first_order|].
    split; [|apply le_up]; lra.
  Qed.

  Lemma radii_cover pairs :
    Forall (fun pair => describes (fst pair) /\ describes (snd pair)) pairs ->
    Rabs (total (terms_of truth truth pairs) - total (terms_of middle middle pairs)) <=
      total (terms_of (fun a => Rabs (middle a)) radius pairs) +
      total (terms_of radius (fun b => up (Rabs (middle b) + radius b)) pairs).
  Proof.
    induction 1 as [|[a b] rest [[near_a _] [near_b _]] _ IH]; simpl in *.
    { rewrite Rminus_0_r, Rabs_R0. lra. }
    assert (first : Rabs (middle a * (truth b - middle b)) <= Rabs (middle a) * radius b).
    { rewrite Rabs_mult. auto using Rmult_le_compat_l, Rabs_pos. }
    assert (second :
      Rabs ((truth a - middle a) * truth b) <= radius a * up (Rabs (middle b) + radius b)).
    { rewrite Rabs_mult. apply Rmult_le_compat; auto using Rabs_pos.
      apply le_up. pose proof (Rabs_triang_inv (truth b) (middle b)). lra. }
    apply Rabs_le_inv in first, second, IH. apply Rabs_le. lra.
  Qed.

  (* The four dense products may each take any order, fused or not. *)
  Theorem filter_dot_sound pairs quantum centre own_mass left_reach right_reach :
    INR (S (length pairs)) * eps <= 1 ->
    Forall (fun pair => describes (fst pair) /\ describes (snd pair)) pairs ->
    is_quantum pairs quantum ->
    accumulates (upward emin precision) (terms_of middle middle pairs) centre ->
    accumulates (upward size_emin size_precision) (terms_of size size pairs) own_mass ->
    accumulates (upward emin precision)
      (terms_of radius (fun b => up (Rabs (middle b) + radius b)) pairs) left_reach ->
    accumulates (upward emin precision)
      (terms_of (fun a => Rabs (middle a)) radius pairs) right_reach ->
    let margin := up (own_error (INR (length pairs)) own_mass quantum
                      + up (right_reach + left_reach)) in
    down (centre - margin) <= total (terms_of truth truth pairs) <= up (centre + margin).
  Proof.
    intros short described divides order heavy on_left on_right margin.
    apply upward_total in heavy, on_left, on_right; try assumption.
    apply (Rle_trans _ _ _ (sizes_cover_mass _ described)) in heavy.
    pose proof (Rabs_le_inv _ _ (own_error_covers _ _ _ _ short divides heavy order)).
    pose proof (Rabs_le_inv _ _ (radii_cover _ described)).
    assert (own_error (INR (length pairs)) own_mass quantum + (right_reach + left_reach) <= margin).
    { apply le_up, Rplus_le_compat_l, le_up, Rle_refl. }
    split; [apply (Rle_trans _ _ _ (down_le _))|apply le_up]; lra.
  Qed.

  (* The true value is enclosed by [low, high], and the filter admits [least_admitted,
     most_admitted]. [stored] rounds to the result's type. The exact path applies the same margins
     to the true value. *)
  Theorem filter_verdict_sound (stored : R -> R) low high least_admitted most_admitted value got :
    (forall x y, x <= y -> stored x <= stored y) -> stored got = got ->
    low <= value <= high ->
    let below := up (high - least_admitted) in
    let above := up (most_admitted - low) in
    let exact_path_admits := stored (value - below) <= got <= stored (value + above) in
    (least_admitted <= got <= most_admitted \/
     stored least_admitted <= got <= stored most_admitted -> exact_path_admits) /\
    (got < stored (down (low - below)) \/ stored (up (high + above)) < got -> ~ exact_path_admits).
  Proof.
    intros monotone representable enclosed below above admits. unfold admits.
    assert (high - least_admitted <= below) by apply le_up, Rle_refl.
    assert (most_admitted - low <= above) by apply le_up, Rle_refl.
    split.
    - pose proof (monotone (value - below) least_admitted).
      pose proof (monotone most_admitted (value + above)).
      pose proof (monotone least_admitted got). pose proof (monotone got most_admitted). lra.
    - pose proof (down_le (low - below)). pose proof (le_up _ _ (Rle_refl (high + above))).
      pose proof (monotone (down (low - below)) (value - below)).
      pose proof (monotone (value + above) (up (high + above))). lra.
  Qed.
End Filter.

(* A third, known to a tenth, times a given 3; then two given factors. *)
Example the_filters_premises_hold :
  let given x := {| middle := x; radius := 0; size := Rabs x; truth := x |} in
  let third := {| middle := 1 / 4; radius := 1 / 10; size := 1; truth := 1 / 3 |} in
  let pairs := [(third, given 3); (given 5, given (-7))] in
  INR (S (length pairs)) * epsilon 53 <= 1 /\
  Forall (fun pair => describes (fst pair) /\ describes (snd pair)) pairs /\
  is_quantum (-1074) 53 pairs (- rounded (-1074) 53 Zceil (- (two_to (-2) * two_to 0))) /\
  forall emin precision terms, exists v, accumulates (upward emin precision) terms v.
Proof.
  intros given third pairs. repeat split.
  - unfold epsilon. simpl. lra.
  - repeat apply Forall_cons; try apply Forall_nil; repeat split; simpl;
      try apply Rle_refl; apply Rabs_le; lra.
  - right. exists (-2)%Z, 0%Z. split; [reflexivity|].
    repeat apply Forall_cons; try apply Forall_nil; split;
      [exists 1%Z|exists 3%Z|exists 20%Z|exists (-7)%Z]; simpl; lra.
  - intros. now apply some_order_exists with (rounded emin precision Zceil).
Qed.

Example rounding_can_store :
  let stored := rounded (-149) 24 ZnearestE in
  (forall x y, x <= y -> stored x <= stored y) /\ stored (two_to 0) = two_to 0.
Proof.
  split; [apply round_le|apply round_generic, power_is_float]; auto with typeclass_instances. easy.
Qed.

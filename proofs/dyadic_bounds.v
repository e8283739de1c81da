(* The float bounds over dyadic rationals, m * 2^e, which Coq can compute with.
   Each computed number is proved to be a bound, so values.v prints nothing unproved. *)
From Coq Require Import Bool.
From Flocq Require Import Operations.
From Assay Require Export filter.

Notation dyadic := (float radix2).
Definition whole (m : Z) : dyadic := Float radix2 m 0.
Definition counted (n : nat) : dyadic := whole (Z.of_nat n).
Definition power (e : Z) : dyadic := Float radix2 1 e.
Definition at_most (a b : dyadic) : bool := (Fnum (Fminus a b) <=? 0)%Z.
Definition reals : list dyadic -> list R := map F2R.

Declare Scope dyadic_scope.
Delimit Scope dyadic_scope with dyadic.
Infix "+" := (@Fplus radix2) : dyadic_scope.
Infix "-" := (@Fminus radix2) : dyadic_scope.
Infix "*" := (@Fmult radix2) : dyadic_scope.

Definition dyadic_total : list dyadic -> dyadic := fold_right (@Fplus radix2) (whole 0).
Definition dyadic_mass (terms : list dyadic) : dyadic := dyadic_total (map (@Fabs radix2) terms).
Definition is_nonzero (x : dyadic) : bool := negb (Fnum x =? 0)%Z.
Definition dyadic_nonzeros (terms : list dyadic) : nat := length (filter is_nonzero terms).

(* Where [growth] is an exponential, and so irrational, this is [gamma]. *)
Definition dyadic_growth (u : dyadic) (n : nat) : dyadic :=
  (let first_order := counted n * u in
   if at_most first_order (whole 1) then first_order * (whole 1 + first_order)
   else Nat.iter n (Fmult (whole 1 + u)) (whole 1) - whole 1)%dyadic.

Definition dyadic_charge (u floor : dyadic) (terms scalings : nat)
    (mass underflow result : dyadic) : dyadic :=
  (let error := dyadic_growth u (terms - 2 + scalings) * mass + underflow in
   if (2 <=? terms)%nat then error + u * (result + error) + counted terms * floor
   else error + floor)%dyadic.

Definition dyadic_error_term (emin precision : Z) (depth mass : dyadic) : dyadic :=
  (let first_order := (depth + whole 1) * power (1 - precision) in
   first_order * (whole 1 + first_order) * mass + depth * power (emin + precision - 1))%dyadic.

(* The least exponent among the terms. It is the best choice where their mantissas are odd. *)
Definition quantum_exponent (terms : list dyadic) : Z :=
  match map (@Fexp radix2) (filter is_nonzero terms) with
  | [] => 0%Z
  | first :: rest => fold_right Z.min first rest
  end.

Definition is_designed (bits floor_exponent : Z) (terms : list dyadic) : bool :=
  let e := quantum_exponent terms in
  (floor_exponent <=? e)%Z && forallb (fun x => (Fnum x =? 0) || (e <=? Fexp x))%Z terms &&
  at_most (dyadic_mass terms) (power (bits + e)).

(* For a sum, or if [multiplied], for a dot product whose exact products are the terms. *)
Definition tolerance (precision floor_exponent : Z) (multiplied : bool) (terms : list dyadic) :=
  if is_designed precision floor_exponent terms then whole 0 else
  let floor := power floor_exponent in
  dyadic_charge (power (- precision)) floor (dyadic_nonzeros terms) (if multiplied then 1 else 0)
    (dyadic_mass terms) (if multiplied then counted (length terms) * floor else whole 0)%dyadic
    (Fabs (dyadic_total terms)).

Definition filter_tolerance (emin precision : Z) (terms : list dyadic) : dyadic :=
  if is_designed (precision - 1) emin terms then whole 0
  else dyadic_error_term emin precision (counted (length terms)) (dyadic_mass terms).

Lemma whole_real m : F2R (whole m) = IZR m.
Proof. apply Rmult_1_r. Qed.

Lemma counted_real n : F2R (counted n) = INR n.
Proof. rewrite INR_IZR_INZ. apply whole_real. Qed.

Lemma power_real e : F2R (power e) = two_to e.
Proof. apply F2R_bpow. Qed.

Lemma total_real terms : F2R (dyadic_total terms) = total (reals terms).
Proof. induction terms as [|x rest IH]; simpl; [apply whole_real|now rewrite F2R_plus, IH]. Qed.

Lemma mass_real terms : F2R (dyadic_mass terms) = mass (reals terms).
Proof.
  unfold dyadic_mass. rewrite total_real.
  induction terms as [|x rest IH]; simpl; [reflexivity|now rewrite F2R_abs, IH].
Qed.

#[local] Hint Rewrite whole_real counted_real power_real total_real mass_real
  @F2R_plus @F2R_minus @F2R_mult @F2R_abs : real_value.

Lemma at_most_real a b : at_most a b = Rle_bool (F2R a) (F2R b).
Proof.
  unfold at_most. pose proof (F2R_minus a b) as difference. destruct (Fminus a b) as [m e].
  simpl. symmetry. destruct (Z.leb_spec m 0) as [sign|sign].
  - apply Rle_bool_true. pose proof (F2R_le_0 radix2 (Float radix2 m e) sign). lra.
  - apply Rle_bool_false. pose proof (F2R_gt_0 radix2 (Float radix2 m e) sign). lra.
Qed.

Lemma nonzeros_real terms : dyadic_nonzeros terms = nonzeros (reals terms).
Proof.
  unfold dyadic_nonzeros, is_nonzero. induction terms as [|[m e] rest IH]; simpl; [reflexivity|].
  rewrite <- IH. destruct (Z.eqb_spec m 0) as [->|nonzero].
  - now rewrite Req_bool_true by apply F2R_0.
  - now rewrite Req_bool_false by now apply F2R_neq_0.
Qed.

Lemma growth_real u n :
  F2R (dyadic_growth u n) =
  if Rle_bool (INR n * F2R u) 1 then growth (F2R u) n else gamma (F2R u) n.
Proof.
  unfold dyadic_growth, growth, gamma. rewrite at_most_real. autorewrite with real_value.
  destruct (Rle_bool _ 1); autorewrite with real_value; [reflexivity|]. f_equal.
  induction n as [|n IH]; [apply whole_real|].
  change (Nat.iter (S n) ?f ?x) with (f (Nat.iter n f x)). autorewrite with real_value.
  now rewrite IH.
Qed.

Lemma charge_real u floor terms scalings mass underflow result :
  F2R (dyadic_charge u floor terms scalings mass underflow result) =
  charge (fun n => F2R (dyadic_growth u n)) (F2R u) (F2R floor) terms scalings
    (F2R mass) (F2R underflow) (F2R result).
Proof.
  unfold dyadic_charge, charge. destruct (2 <=? terms)%nat; now autorewrite with real_value.
Qed.

Lemma error_term_real emin precision depth mass :
  F2R (dyadic_error_term emin precision depth mass) =
  error_term emin precision (F2R depth) (F2R mass).
Proof. unfold dyadic_error_term. now autorewrite with real_value. Qed.

Section Holds.
  Variables emin precision : Z.
  Context {positive_precision : Prec_gt_0 precision}.

  Lemma designed_has_no_error bits floor_exponent terms v :
    (bits <= precision)%Z -> (emin <= floor_exponent)%Z ->
    is_designed bits floor_exponent terms = true ->
    accumulates (or_flushed (two_to floor_exponent) (any_direction emin precision))
      (reals terms) v ->
    Rabs (v - total (reals terms)) <= F2R (whole 0).
  Proof.
    unfold is_designed. generalize (quantum_exponent terms).
    intros e ? ? [[normal%Z.leb_le multiples]%andb_prop light]%andb_prop order.
    rewrite at_most_real, mass_real, power_real in light.
    apply (designed_sum_exact _ _ _ e) in order; [| lia | now apply bpow_le | |].
    - rewrite Rminus_diag_eq, Rabs_R0, whole_real by exact order. lra.
    - rewrite forallb_forall in multiples. apply Forall_map, Forall_forall.
      intros [m d] [zero%Z.eqb_eq|above%Z.leb_le]%multiples%orb_prop; simpl in *.
      + exists 0%Z. rewrite zero, F2R_0. ring.
      + eexists. exact (F2R_change_exp radix2 e m d above).
    - revert light. case Rle_bool_spec; [|easy]. intros light _.
      rewrite <- bpow_plus. apply (Rle_trans _ _ _ light), bpow_le. lia.
  Qed.

  Theorem printed_tolerance_holds floor_exponent (multiplied : bool) terms v :
    (emin <= floor_exponent)%Z ->
    (if multiplied
     then (emin < floor_exponent /\ Z.of_nat (dyadic_nonzeros terms) <= 2 ^ precision)%Z
     else Forall (is_float emin precision) (reals terms)) ->
    accumulates (or_flushed (two_to floor_exponent) (nearest emin precision)) (reals terms) v ->
    Rabs (v - F2R (dyadic_total terms)) <=
      F2R (tolerance precision floor_exponent multiplied terms).
  Proof.
    intros above premise order. unfold tolerance. rewrite total_real.
    destruct (is_designed _ _ _) eqn:designed.
    { apply nearest_is_any_rounding in order. revert designed order.
      now apply designed_has_no_error. }
    assert (covers : forall n,
      gamma (unit_roundoff precision) n <= F2R (dyadic_growth (power (- precision)) n)).
    { intros n. rewrite growth_real, power_real.
      destruct (Rle_bool _ 1); [apply growth_covers_roundings, bpow_ge_0|apply Rle_refl]. }
    rewrite charge_real. rewrite nonzeros_real in *.
    destruct multiplied; autorewrite with real_value.
    - rewrite <- (map_length F2R terms). apply (dot_within_charge emin); auto using Rle_refl.
      now apply floor_covers_underflow.
    - apply (sum_within_charge emin); auto using Rle_refl.
  Qed.

  Theorem printed_filter_tolerance_holds terms v :
    (3 <= precision)%Z -> INR (S (length (reals terms))) * epsilon precision <= 1 ->
    accumulates (upward emin precision) (reals terms) v ->
    Rabs (v - F2R (dyadic_total terms)) <= F2R (filter_tolerance emin precision terms).
  Proof.
    intros bits short order. unfold filter_tolerance. rewrite total_real.
    destruct (is_designed _ _ _) eqn:designed.
    - apply (designed_has_no_error (precision - 1) emin); try lia; [exact designed|].
      revert order. apply accumulates_weaken. left. now apply upward_is_a_direction.
    - rewrite error_term_real, counted_real, mass_real, <- (map_length F2R terms).
      apply upward_error; auto using Rle_refl.
  Qed.
End Holds.

Example a_printed_tolerance v :
  let terms := [whole 16777215; Float radix2 3 (-2)] in
  accumulates rounds_in_f32 (reals terms) v ->
  Rabs (v - F2R (dyadic_total terms)) <= F2R (tolerance 24 (-126) true terms).
Proof. now apply printed_tolerance_holds. Qed.

Example a_printed_filter_tolerance v :
  let terms := [whole 3; power (-80)] in
  accumulates (upward (-1074) 53) (reals terms) v ->
  Rabs (v - F2R (dyadic_total terms)) <= F2R (filter_tolerance (-1074) 53 terms).
Proof. apply printed_filter_tolerance_holds; try easy. unfold epsilon. simpl. lra. Qed.

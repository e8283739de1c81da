(* The laws by which symbolic/terms.cpp folds terms and prover/normal_form/ brings them to a normal
   form, beyond those of a commutative ring. Each has the premises under which the code uses it. *)
From Coq Require Import Reals Lra Lia ZArith.
From Flocq Require Import Core.Raux.
Open Scope R_scope.

Definition is_positive (x : R) : R := if Rlt_dec 0 x then 1 else 0.
Definition is_zero (x : R) : R := if Req_EM_T x 0 then 1 else 0.
Definition truth_value (c : R) : Prop := c = 0 \/ c = 1.
Definition select (c a b : R) : R := if Req_EM_T c 0 then b else a.
Definition floor (x : R) : R := IZR (Zfloor x).

Ltac by_cases :=
  unfold select, is_positive, is_zero, truth_value, Rabs, Rmin, Rmax in *;
  repeat match goal with
         | |- context [Rlt_dec ?a ?b] => destruct (Rlt_dec a b)
         | |- context [Rle_dec ?a ?b] => destruct (Rle_dec a b)
         | |- context [Rcase_abs ?a] => destruct (Rcase_abs a)
         | |- context [Req_EM_T ?a ?b] => destruct (Req_EM_T a b)
         end.

(* Quotients. *)

Theorem reciprocal_laws : forall x y, x <> 0 -> y <> 0 -> x * / x = 1 /\ / (x * y) = / x * / y.
Proof. intros. split; field; auto. Qed.

Theorem numerator_keeps_zeros : forall p d, d <> 0 -> (p * d = 0 <-> p = 0).
Proof. intros p d nonzero. split; intro H; [destruct (Rmult_integral _ _ H); tauto | subst; ring]. Qed.

(* Exponentials and logarithms. *)

Theorem exponential_laws : forall a b,
  exp 0 = 1 /\ exp a * exp b = exp (a + b) /\ / exp a = exp (- a) /\ 0 < exp a.
Proof. intros. rewrite exp_0, exp_plus, exp_Ropp. repeat split. apply exp_pos. Qed.

Theorem exponential_of_logarithm : forall x (halves : Z),
  0 < x -> exp (IZR halves / 2 * ln x) = powerRZ (sqrt x) halves.
Proof.
  intros x halves positive. rewrite powerRZ_Rpower by (apply sqrt_lt_R0; assumption).
  rewrite <- Rpower_sqrt, Rpower_mult by assumption. unfold Rpower. f_equal. field.
Qed.

Theorem logarithm_laws : forall x y a (halves : Z), 0 < x -> 0 < y ->
  ln (x * y) = ln x + ln y /\ ln (exp a) = a /\
  ln (powerRZ (sqrt x) halves) = IZR halves / 2 * ln x.
Proof.
  intros. rewrite <- exponential_of_logarithm, !ln_exp by assumption.
  repeat split. apply ln_mult; assumption.
Qed.

Theorem hyperbolic_tangent_by_exponential : forall x, tanh x = 1 - 2 / (exp (2 * x) + 1).
Proof.
  intro x. unfold tanh, sinh, cosh. replace (2 * x) with (x + x) by ring.
  rewrite exp_plus, exp_Ropp. pose proof (exp_pos x). field. nra.
Qed.

(* Roots. *)

Theorem root_laws : forall c x a, 0 < c -> 0 <= x ->
  sqrt x * sqrt x = x /\ sqrt (c * x) = sqrt c * sqrt x /\ sqrt (exp a) = exp (a / 2).
Proof.
  intros. repeat split; [apply sqrt_sqrt | apply sqrt_mult |]; try lra.
  replace a with (a / 2 + a / 2) at 1 by field. rewrite exp_plus.
  apply sqrt_square, Rlt_le, exp_pos.
Qed.

(* Maxima. *)

Theorem maximum_is_of_a_set : forall a b c,
  Rmax a a = a /\ Rmax a b = Rmax b a /\ Rmax a (Rmax b c) = Rmax (Rmax a b) c.
Proof.
  intros. repeat split; [apply Rmax_left; lra | apply Rmax_comm | apply Rmax_assoc].
Qed.

Theorem maximum_laws : forall a b k,
  (0 < k -> k * Rmax a b = Rmax (k * a) (k * b)) /\ (a <= b -> Rmax a b = b) /\
  Rmin a b = - Rmax (- a) (- b) /\ Rabs a = Rmax a (- a).
Proof. intros. repeat split; intros; by_cases; nra. Qed.

(* Comparisons and selections. *)

Theorem comparison_laws : forall x k, 0 < k ->
  is_positive (k * x) = is_positive x /\ is_zero (k * x) = is_zero x /\ is_zero (- x) = is_zero x /\
  truth_value (is_positive x) /\ truth_value (is_zero x).
Proof. intros. repeat split; by_cases; nra. Qed.

Theorem truth_value_laws : forall c d, truth_value c -> truth_value d ->
  c * c = c /\ select c 0 1 = 1 - c /\ select c d 0 = c * d /\ select c 1 d = c + d - c * d.
Proof. intros c d [-> | ->] [-> | ->]; repeat split; by_cases; lra. Qed.

Theorem one_value_at_a_time : forall x a b, a <> b -> is_zero (x - a) * is_zero (x - b) = 0.
Proof. intros. by_cases; lra. Qed.

Theorem selection_is_a_polynomial : forall c a b, truth_value c -> select c a b = b + c * (a - b).
Proof. intros c a b [-> | ->]; by_cases; lra. Qed.

Theorem selection_knows_its_condition : forall c a b d (f : R -> R),
  select c (select c a b) d = select c a d /\ select c d (select c a b) = select c d b /\
  f (select c a b) = select c (f a) (f b).
Proof. intros. by_cases; auto. Qed.

Theorem selection_by_the_difference : forall a b k, 0 < k ->
  select (is_positive (k * (a - b))) a b = Rmax a b /\
  select (is_positive (k * (b - a))) a b = Rmin a b.
Proof. intros. split; by_cases; nra. Qed.

Theorem selection_of_a_shift : forall p q a b k, a * exp (k * p) = b * exp (k * q) ->
  select (is_positive (p - q)) a b = a * exp (k * p) * exp (- (k * Rmax p q)).
Proof.
  intros p q a b k same. rewrite exp_Ropp. pose proof (exp_pos (k * p)). pose proof (exp_pos (k * q)).
  by_cases; try lra; [| rewrite same]; field; lra.
Qed.

(* Floors, and integers that wrap. *)

Theorem floor_laws : forall x (n : Z),
  floor (IZR n + x) = IZR n + floor x /\ (IZR n <= x < IZR n + 1 -> floor x = IZR n).
Proof.
  intros. unfold floor. split; [rewrite <- plus_IZR | intro]; f_equal; apply Zfloor_imp;
    rewrite !plus_IZR; pose proof (Zfloor_lb x); pose proof (Zfloor_ub x); lra.
Qed.

(* The modulus is 2 * half. *)
Theorem wrapping_by_floor : forall x half : Z, (0 < half)%Z ->
  (x mod (2 * half) = x - 2 * half * Zfloor (IZR x / IZR (2 * half)))%Z /\
  ((x + half) mod (2 * half) - half = x - 2 * half * Zfloor (IZR x / IZR (2 * half) + / 2))%Z.
Proof.
  intros x half positive.
  replace (IZR x / IZR (2 * half) + / 2) with (IZR (x + half) / IZR (2 * half))
    by (rewrite plus_IZR, mult_IZR; field; apply not_0_IZR; lia).
  rewrite !Zfloor_div, !Z.mod_eq by lia. lia.
Qed.

Theorem low_bits_need_no_wrapping : forall a b m k : Z, (0 < m)%Z -> (0 < k)%Z ->
  ((a mod m + b) mod m = (a + b) mod m /\ (a mod m * b) mod m = (a * b) mod m /\
   (a mod (m * k)) mod m = a mod m)%Z.
Proof.
  intros. rewrite Zplus_mod_idemp_l, Zmult_mod_idemp_l. repeat split.
  rewrite Z.rem_mul_r, Z.mul_comm, Z_mod_plus_full by lia. apply Zmod_mod.
Qed.

(* Bounds. *)

Theorem product_is_between_its_corners : forall a b al ah bl bh bound,
  al <= a <= ah -> bl <= b <= bh ->
  al * bl <= bound -> al * bh <= bound -> ah * bl <= bound -> ah * bh <= bound -> a * b <= bound.
Proof.
  intros. assert (al * b <= bound) by (destruct (Rle_dec 0 al); nra).
  assert (ah * b <= bound) by (destruct (Rle_dec 0 ah); nra). destruct (Rle_dec 0 b); nra.
Qed.

Example a_root_of_two_squares_to_two : sqrt 2 * sqrt 2 = 2.
Proof. apply (root_laws 1 2 0); lra. Qed.

(* Two ways to make a wide product from narrow ones: cut the operands into limbs,
   or multiply modulo several coprime numbers. *)
From Assay Require Import integer_sums.

Definition limb (base : Z) (i : nat) (x : Z) : Z := (x / base ^ Z.of_nat i) mod base.

Lemma limbs_add_up base count x :
  0 < base ->
  sum_of (fun i => limb base i x * base ^ Z.of_nat i) (seq 0 count) = x mod base ^ Z.of_nat count.
Proof.
  intros positive. induction count as [|count IH]; [now rewrite Z.mod_1_r|].
  rewrite seq_S, sum_of_app, IH, Nat2Z.inj_succ, Z.pow_succ_r, (Z.mul_comm base) by lia.
  rewrite Z.rem_mul_r by lia. unfold limb. simpl. ring.
Qed.

(* One narrow dot product for each pair of limbs. The two operands may be cut differently. *)
Definition recombined (n left_base right_base : Z) (left_limbs right_limbs : nat)
    (pairs : list (Z * Z)) : Z :=
  sum_of (fun i => sum_of (fun j =>
      let narrow :=
        sum_of (fun pair => limb left_base i (fst pair) * limb right_base j (snd pair)) pairs in
      narrow mod n * ((left_base ^ Z.of_nat i * right_base ^ Z.of_nat j) mod n))
    (seq 0 right_limbs)) (seq 0 left_limbs) mod n.

Theorem limb_split_product n left_base right_base left_limbs right_limbs pairs :
  0 < left_base -> 0 < right_base ->
  Forall (fun pair => 0 <= fst pair < left_base ^ Z.of_nat left_limbs /\
                      0 <= snd pair < right_base ^ Z.of_nat right_limbs) pairs ->
  recombined n left_base right_base left_limbs right_limbs pairs = dot pairs mod n.
Proof.
  intros left_positive right_positive fit. rewrite Forall_forall in fit.
  set (part := fun i j (pair : Z * Z) =>
    limb right_base j (snd pair) * right_base ^ Z.of_nat j *
    (limb left_base i (fst pair) * left_base ^ Z.of_nat i)).
  transitivity (sum_of (fun i =>
    sum_of (fun pair => sum_of (fun j => part i j pair) (seq 0 right_limbs)) pairs)
    (seq 0 left_limbs) mod n).
  - apply sum_of_congruent. intros i. rewrite <- (sum_of_swapped (part i)).
    apply sum_of_congruent. intros j. cbv zeta. rewrite <- Zmult_mod, sum_of_scaled. f_equal.
    apply sum_of_same. intros. unfold part. ring.
  - f_equal. rewrite sum_of_swapped. apply sum_of_same. intros pair [on_left on_right]%fit.
    rewrite <- (Z.mod_small _ _ on_left), <- limbs_add_up, sum_of_scaled by assumption.
    apply sum_of_same. intros i _. unfold part.
    rewrite <- sum_of_scaled, limbs_add_up, Z.mod_small by assumption. ring.
Qed.

Lemma coprime_product_divides moduli x :
  ForallOrdPairs rel_prime moduli -> Forall (fun m => (m | x)) moduli -> (product moduli | x).
Proof.
  induction 1 as [|m rest coprime _ IH]; [intros; apply Z.divide_1_l|].
  intros [first [k ->]%IH]%Forall_cons_iff. apply Z.mul_divide_mono_r.
  rewrite Z.mul_comm in first. apply (Gauss _ _ _ first). clear - coprime.
  induction coprime; [apply rel_prime_sym, rel_prime_1|now apply rel_prime_mult].
Qed.

(* [least] is 0 for a result that is not negative, or about minus half of the product. *)
Theorem crt_reconstruction_unique moduli least x y :
  ForallOrdPairs rel_prime moduli ->
  least <= x < least + product moduli -> least <= y < least + product moduli ->
  Forall (fun m => x mod m = y mod m) moduli -> x = y.
Proof.
  intros coprime x_fits y_fits same.
  destruct (coprime_product_divides moduli (x - y) coprime) as [k difference].
  - revert same. apply Forall_impl. intros m same. exists (x / m - y / m).
    pose proof (Z_div_mod_eq_full x m). pose proof (Z_div_mod_eq_full y m). lia.
  - assert (k = 0) by nia. lia.
Qed.

Example limbs_of_sixteen_and_eleven_bits :
  let pairs := [(4294967290, 4294967289); (65536, 2047)] in
  recombined 4294967291 (2 ^ 16) (2 ^ 11) 2 3 pairs = dot pairs mod 4294967291.
Proof. apply limb_split_product; repeat constructor; easy. Qed.

Example residues_name_a_negative_number x :
  -157 <= x < 158 -> x mod 5 = 0 -> x mod 7 = 5 -> x mod 9 = 8 -> x = -100.
Proof.
  intros. apply (crt_reconstruction_unique [5; 7; 9] (-157)); try easy.
  - repeat (apply FOP_cons || apply FOP_nil || apply Forall_cons || apply Forall_nil);
      now apply Zgcd_1_rel_prime.
  - now repeat constructor.
Qed.

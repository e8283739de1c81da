(* What the kernels for residues add to [reduction.v]: sums, masks, two words, signed sums,
   Karatsuba's parts, and the test of divisibility that finds valuations. *)
From Assay Require Import integer_sums reduction.

Definition wrapped_difference (word n a b : Z) : Z :=
  if a <? b then ((a - b) mod word + n) mod word else (a - b) mod word.

(* A sum whose words have no spare bit is computed as the difference a - (n - b). *)
Theorem modular_sum_right word n a b : n < word -> 0 <= a < n -> 0 <= b <= n ->
  wrapped_difference word n a b = (a - b) mod n /\
  (2 * n <= word -> Z.min ((a + b) mod word) ((a + b - n) mod word) = (a + b) mod n).
Proof.
  intros fits on_a on_b. split.
  - unfold wrapped_difference. rewrite Zplus_mod_idemp_l.
    destruct (Z.ltb_spec a b); rewrite Z.mod_small by lia;
      [apply Z.mod_unique with (-1)|apply Z.mod_unique with 0]; lia.
  - intros room. rewrite (Z.mod_small (a + b) word) by lia. destruct (Z.ltb_spec (a + b) n).
    + rewrite <- (Z.mod_unique (a + b - n) word (-1) (a + b - n + word)), Z.mod_small; lia.
    + rewrite Z.mod_small, <- (Z.mod_unique (a + b) n 1 (a + b - n)); lia.
Qed.

Theorem masked_reduction_right w e x : 0 <= e <= w -> Z.land (x mod 2 ^ w) (2 ^ e - 1) = x mod 2 ^ e.
Proof.
  intros within. rewrite Z.sub_1_r, <- Z.ones_equiv, Z.land_ones by lia.
  symmetry. apply Zmod_div_mod; try (apply Z.pow_pos_nonneg; lia).
  exists (2 ^ (w - e)). rewrite <- Z.pow_add_r by lia. f_equal. lia.
Qed.

Theorem two_word_reduction_right w n high low :
  0 < n -> 2 * n <= 2 ^ w -> 0 <= high < 2 ^ w -> 0 <= low < 2 ^ w ->
  (shoup w n high (2 ^ w mod n) + barrett w n low) mod n = (high * 2 ^ w + low) mod n.
Proof.
  intros positive room on_high on_low.
  rewrite shoup_multiplication_right, barrett_reduction_right, Zmult_mod_idemp_r, <- Zplus_mod;
    auto using Z.mod_pos_bound.
Qed.

(* A running sum's high part may be replaced by anything of the same residue, at any place value. *)
Theorem high_part_replaced n place high low :
  (high * (place mod n) + low) mod n = (high * place + low) mod n /\
  ((high - n) * place + low) mod n = (high * place + low) mod n.
Proof.
  split; [now rewrite Zplus_mod, Zmult_mod_idemp_r, <- Zplus_mod|].
  rewrite <- (Z_mod_plus_full _ place). f_equal. ring.
Qed.

(* [half] is 2^(w-1). Flipping the sign bit of a signed word adds it. *)
Theorem signed_sum_lifted half n sum : 0 < n -> - half <= sum - half mod n < half ->
  0 <= sum - half mod n + half < 2 * half /\ (sum - half mod n + half) mod n = sum mod n.
Proof.
  intros positive fits. split; [lia|]. rewrite <- (Z_mod_plus_full sum (half / n)).
  f_equal. pose proof (Z.div_mod half n). lia.
Qed.

Record limb := { weight : Z; of_left : Z; of_right : Z }.

Definition own (x : limb) : Z := of_left x * of_right x.
Definition crossed (x y : limb) : Z :=
  weight x * weight y * ((of_left x + of_left y) * (of_right x + of_right y) - own x - own y).

Fixpoint karatsuba (limbs : list limb) : Z :=
  match limbs with
  | [] => 0
  | x :: rest => weight x * weight x * own x + sum_of (crossed x) rest + karatsuba rest
  end.

Theorem karatsuba_parts_right limbs :
  karatsuba limbs =
  sum_of (fun x => weight x * of_left x) limbs * sum_of (fun x => weight x * of_right x) limbs.
Proof.
  induction limbs as [|x rest IH]; simpl; [reflexivity|]. rewrite IH. clear IH.
  assert (sum_of (crossed x) rest =
          weight x * of_left x * sum_of (fun y => weight y * of_right y) rest +
          weight x * of_right x * sum_of (fun y => weight y * of_left y) rest) as ->.
  { induction rest as [|y rest IH]; simpl; [ring|]. rewrite IH. unfold crossed, own. ring. }
  unfold own. ring.
Qed.

(* The low and the high halves of the products may be summed apart. *)
Theorem product_halves_right half (products : list Z) : 0 < half ->
  sum_of (fun p => p mod half) products + half * sum_of (fun p => p / half) products =
  sum_of (fun p => p) products.
Proof.
  intros positive. induction products as [|p rest IH]; simpl; [ring|].
  rewrite <- IH. pose proof (Z.div_mod p half). lia.
Qed.

Theorem divisibility_by_inverse word d inverse x :
  0 < d -> (d * inverse) mod word = 1 -> 0 <= x < word ->
  (x * inverse) mod word <= (word - 1) / d <-> (d | x).
Proof.
  intros positive inverts fits.
  assert (cancels : forall y, (y * (d * inverse)) mod word = y mod word).
  { intros y. now rewrite <- Zmult_mod_idemp_r, inverts, Z.mul_1_r. }
  split.
  - intros small. exists ((x * inverse) mod word).
    pose proof (Z.mod_pos_bound (x * inverse) word). pose proof (Z.mul_div_le (word - 1) d positive).
    rewrite <- (Z.mod_small (_ * d) word) by nia. rewrite Zmult_mod_idemp_l.
    replace (x * inverse * d) with (x * (d * inverse)) by ring. now rewrite cancels, Z.mod_small.
  - intros [q ->]. rewrite <- Z.mul_assoc, cancels, Z.mod_small by nia.
    apply Z.div_le_lower_bound; lia.
Qed.

Example difference_without_a_spare_bit :
  wrapped_difference (2 ^ 32) (2 ^ 32 - 5) 1 7 = (1 - 7) mod (2 ^ 32 - 5).
Proof. now apply modular_sum_right. Qed.

Example two_full_words :
  let n := 3 ^ 39 in let most := 2 ^ 64 - 1 in
  (shoup 64 n most (2 ^ 64 mod n) + barrett 64 n most) mod n = (most * 2 ^ 64 + most) mod n.
Proof. intros n most. apply two_word_reduction_right; unfold n, most; lia. Qed.

Example the_least_sum : (- 2146959360 - 2 ^ 31 mod 65521 + 2 ^ 31) mod 65521 = - 2146959360 mod 65521.
Proof. apply (signed_sum_lifted (2 ^ 31) 65521 (- 2146959360)); now vm_compute. Qed.

Example a_multiple_of_five : (5 | 250).
Proof. now apply (divisibility_by_inverse 256 5 205 250). Qed.

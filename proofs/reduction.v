(* Arithmetic modulo n in words of w bits, with few divisions or none: delayed reduction, and the
   methods of Barrett, Shoup and Montgomery. [mod 2 ^ w] marks each place where a word wraps. *)
From Assay Require Import integer_sums.

Definition residues (n : Z) (pair : Z * Z) : Prop := 0 <= fst pair < n /\ 0 <= snd pair < n.

Definition add_products (w : Z) (start : Z) (block : list (Z * Z)) : Z :=
  fold_left (fun sum pair => (sum + (fst pair * snd pair) mod 2 ^ w) mod 2 ^ w) block start.

Definition delayed_dot (w n : Z) (blocks : list (list (Z * Z))) : Z :=
  fold_left (fun residue block => add_products w residue block mod n) blocks 0.

Lemma dot_of_residues n block :
  Forall (residues n) block -> 0 <= dot block <= Z.of_nat (length block) * (n - 1) ^ 2.
Proof.
  unfold dot. induction 1 as [|[a b] rest [on_a on_b]]; [easy|].
  cbn [sum_of length fst snd] in *. assert (0 <= a * b <= (n - 1) * (n - 1)) by nia. lia.
Qed.

Lemma products_do_not_wrap w n block : Forall (residues n) block -> forall start,
  0 <= start -> start + dot block < 2 ^ w -> add_products w start block = start + dot block.
Proof.
  unfold add_products. induction 1 as [|[a b] rest [on_a on_b] others IH]; intros start.
  { unfold dot. simpl. lia. }
  apply dot_of_residues, proj1 in others. unfold dot in *. simpl in *. intros.
  assert (0 <= a * b) by nia. rewrite (Z.mod_small (a * b)), Z.mod_small, IH; lia.
Qed.

Theorem delayed_reduction_exact w n k blocks :
  0 < n -> k * (n - 1) ^ 2 + (n - 1) < 2 ^ w ->
  Forall (fun block => Z.of_nat (length block) <= k /\ Forall (residues n) block) blocks ->
  (forall block residue, In block blocks -> 0 <= residue < n -> 0 <= residue + dot block < 2 ^ w) /\
  delayed_dot w n blocks = dot (concat blocks) mod n.
Proof.
  intros positive room all. rewrite Forall_forall in all.
  assert (fits : forall block residue,
            In block blocks -> 0 <= residue < n -> 0 <= residue + dot block < 2 ^ w).
  { intros block residue [short ?%dot_of_residues]%all ?.
    apply Z.mul_le_mono_nonneg_r with (p := (n - 1) ^ 2) in short; lia. }
  split; [exact fits|]. unfold delayed_dot.
  induction blocks as [|block blocks IH] using rev_ind; [reflexivity|].
  rewrite fold_left_app, concat_app, IH by auto using in_or_app. simpl.
  pose proof (Z.mod_pos_bound (dot (concat blocks)) n positive) as reduced.
  pose proof (in_elt block blocks []) as last.
  rewrite (products_do_not_wrap w n); [|now apply all|lia|now apply fits].
  unfold dot. now rewrite app_nil_r, sum_of_app, Zplus_mod_idemp_l.
Qed.

Definition subtract_once (n x : Z) : Z := if x <? n then x else x - n.

Lemma subtract_once_reduces n x : 0 <= x < 2 * n -> subtract_once n x = x mod n.
Proof.
  intros near. unfold subtract_once.
  destruct (Z.ltb_spec x n); [apply Z.mod_unique with 0|apply Z.mod_unique with 1]; lia.
Qed.

(* The estimate of the quotient is short by at most one. *)
Lemma estimated_quotient word n a b :
  0 < n -> 0 <= a < word -> 0 <= a * b - a * (b * word / n) / word * n < 2 * n.
Proof.
  intros positive fits. assert (0 < word) as wide by lia.
  pose proof (Z.div_mod (b * word) n). pose proof (Z.mod_pos_bound (b * word) n positive).
  set (ratio := b * word / n) in *. set (r := (b * word) mod n) in *.
  pose proof (Z.div_mod (a * ratio) word). pose proof (Z.mod_pos_bound (a * ratio) word wide).
  set (quotient := a * ratio / word) in *. set (s := (a * ratio) mod word) in *.
  assert (scaled : (a * b - quotient * n) * word = a * r + s * n).
  { replace r with (b * word - n * ratio) by lia.
    replace s with (a * ratio - word * quotient) by lia. ring. }
  clearbody quotient r s.
  assert (0 <= a * r < word * n) by (split; [lia|apply Z.mul_lt_mono_nonneg; lia]).
  assert (0 <= s * n < word * n) by (split; [lia|apply Z.mul_lt_mono_pos_r; lia]).
  split; [apply Z.mul_le_mono_pos_r with word|apply Z.mul_lt_mono_pos_r with word]; lia.
Qed.

Lemma finish_reduction w n x quotient :
  0 <= x - quotient * n < 2 * n -> x - quotient * n < 2 ^ w ->
  subtract_once n ((x mod 2 ^ w - (quotient * n) mod 2 ^ w) mod 2 ^ w) = x mod n.
Proof.
  intros near fits. rewrite <- Zminus_mod, Z.mod_small, subtract_once_reduces by lia.
  now rewrite <- (Z_mod_plus_full _ quotient), Z.sub_add.
Qed.

(* [2 ^ w / n] is computed once. The quotient is the high word of a product. *)
Definition barrett (w n x : Z) : Z :=
  let quotient := x * (2 ^ w / n) / 2 ^ w in
  subtract_once n ((x - (quotient * n) mod 2 ^ w) mod 2 ^ w).

Theorem barrett_reduction_right w n x : 0 < n -> 0 <= x < 2 ^ w -> barrett w n x = x mod n.
Proof.
  intros positive fits. pose proof (estimated_quotient _ n x 1 positive fits) as near.
  rewrite Z.mul_1_l, Z.mul_1_r in near. unfold barrett. set (quotient := _ / 2 ^ w) in *.
  assert (0 <= quotient) by (apply Z.div_pos; [apply Z.mul_nonneg_nonneg, Z.div_pos|]; lia).
  rewrite <- Zminus_mod_idemp_l. apply finish_reduction; [exact near|nia].
Qed.

(* [b * 2 ^ w / n] is computed once for each b. *)
Definition shoup (w n a b : Z) : Z :=
  let quotient := a * ((b * 2 ^ w / n) mod 2 ^ w) / 2 ^ w in
  subtract_once n (((a * b) mod 2 ^ w - (quotient * n) mod 2 ^ w) mod 2 ^ w).

Theorem shoup_multiplication_right w n a b :
  2 * n <= 2 ^ w -> 0 <= a < 2 ^ w -> 0 <= b < n -> shoup w n a b = (a * b) mod n.
Proof.
  intros room fits reduced. unfold shoup. rewrite (Z.mod_small (_ / n)).
  - pose proof (estimated_quotient (2 ^ w) n a b). apply finish_reduction; lia.
  - split; [apply Z.div_pos|apply Z.div_lt_upper_bound]; nia.
Qed.

(* [inverse] is -1/n modulo 2^w. The sum takes two words. *)
Definition montgomery (w n inverse x : Z) : Z :=
  let multiplier := (x mod 2 ^ w * inverse) mod 2 ^ w in
  subtract_once n ((x + multiplier * n) mod (2 ^ w * 2 ^ w) / 2 ^ w).

(* The result is x / 2^w modulo n. *)
Theorem montgomery_reduction_right w n inverse x :
  0 < 2 * n <= 2 ^ w -> (n * inverse + 1) mod 2 ^ w = 0 -> 0 <= x < n * 2 ^ w ->
  0 <= montgomery w n inverse x < n /\ (montgomery w n inverse x * 2 ^ w) mod n = x mod n.
Proof.
  unfold montgomery. generalize (2 ^ w). intros word room inverts fits.
  assert (0 < word) as wide by lia. rewrite Zmult_mod_idemp_l.
  assert ((x + (x * inverse) mod word * n) mod word = 0) as exact.
  { rewrite <- Zplus_mod_idemp_r, Zmult_mod_idemp_l, Zplus_mod_idemp_r.
    replace (x + x * inverse * n) with (x * (n * inverse + 1)) by ring.
    now rewrite <- Zmult_mod_idemp_r, inverts, Z.mul_0_r. }
  pose proof (Z.mod_pos_bound (x * inverse) word wide).
  set (multiplier := (x * inverse) mod word) in *. clearbody multiplier.
  apply Z.mod_divide in exact as [high sum]; [|lia]. clear inverts.
  assert (0 <= multiplier * n < word * n) by nia. assert (0 <= high < 2 * n) by nia.
  rewrite sum, (Z.mod_small (high * word)), Z.div_mul, subtract_once_reduces by (lia || nia).
  split; [apply Z.mod_pos_bound; lia|]. now rewrite Zmult_mod_idemp_l, <- sum, Z_mod_plus_full.
Qed.

Example four_products_fill_a_word :
  let n := 2 ^ 31 - 1 in
  let block := repeat (n - 1, n - 1) 4 in
  delayed_dot 64 n [block; block] = 8 /\ add_products 64 0 (repeat (n - 1, n - 1) 5) mod n <> 5.
Proof.
  intros n block. split; [|now vm_compute].
  apply (delayed_reduction_exact 64 n 4 [block; block]); repeat constructor; easy.
Qed.

Example barrett_on_the_greatest_word :
  barrett 64 998244353 (2 ^ 64 - 1) = (2 ^ 64 - 1) mod 998244353.
Proof. now apply barrett_reduction_right. Qed.

Example shoup_on_the_greatest_word :
  shoup 32 998244353 (2 ^ 32 - 1) 998244352 = ((2 ^ 32 - 1) * 998244352) mod 998244353.
Proof. now apply shoup_multiplication_right. Qed.

Example montgomery_on_a_square :
  let n := 998244353 in (montgomery 32 n 998244351 ((n - 1) * (n - 1)) * 2 ^ 32) mod n = 1.
Proof. now apply (montgomery_reduction_right 32 998244353 998244351 (998244352 * 998244352)). Qed.

(* Swizzle in kernel/ir/ir.h: an exclusive or that spreads a tile's rows over the banks of memory.
   It only rearranges whole runs within a row. *)
From Coq Require Import ZArith Znumtheory Lia.
Open Scope Z_scope.

Definition swizzled (run rows period row column : Z) : Z :=
  Z.lxor column ((row / rows) mod period * run).

Definition is_power_of_two (x : Z) : Prop := exists k, 0 <= k /\ x = 2 ^ k.

Lemma xor_quotient a b k : 0 <= k -> Z.lxor a b / 2 ^ k = Z.lxor (a / 2 ^ k) (b / 2 ^ k).
Proof. intros. rewrite <- !Z.shiftr_div_pow2 by assumption. apply Z.shiftr_lxor. Qed.

Lemma xor_of_runs column mask k :
  0 <= k -> Z.lxor column (mask * 2 ^ k) = 2 ^ k * Z.lxor (column / 2 ^ k) mask + column mod 2 ^ k.
Proof.
  intros nonnegative. rewrite (Z.div_mod (Z.lxor column _) (2 ^ k)) at 1 by lia.
  rewrite xor_quotient, Z.div_mul by lia. f_equal.
  apply Z.bits_inj'. intros bit ?. destruct (Z_lt_le_dec bit k).
  - now rewrite !Z.mod_pow2_bits_low, Z.lxor_spec, Z.mul_pow2_bits_low, Bool.xorb_false_r.
  - now rewrite !Z.mod_pow2_bits_high.
Qed.

Lemma xor_stays_below column mask k blocks :
  0 <= k -> 0 <= mask < 2 ^ k -> 0 <= column < blocks * 2 ^ k ->
  0 <= Z.lxor column mask < blocks * 2 ^ k.
Proof.
  intros nonnegative small inside. split; [apply Z.lxor_nonneg; lia|].
  assert (Z.lxor column mask / 2 ^ k < blocks).
  { rewrite xor_quotient, (Z.div_small mask), Z.lxor_0_r by lia. apply Z.div_lt_upper_bound; lia. }
  pose proof (Z.mul_succ_div_gt (Z.lxor column mask) (2 ^ k)). nia.
Qed.

Theorem swizzle_permutes run rows period row row_length :
  is_power_of_two run -> is_power_of_two period -> (period * run | row_length) ->
  let place := swizzled run rows period row in
  (forall column, 0 <= column < row_length -> 0 <= place column < row_length) /\
  (forall one other, place one = place other -> one = other) /\
  (forall start, (run | start) -> (run | place start)) /\
  (* A vector that lies within one run stays in one piece. *)
  (forall column lane, 0 <= lane -> column mod run + lane < run ->
     place (column + lane) = place column + lane).
Proof.
  intros (a & ? & ->) (b & ? & ->) [blocks ->] place. unfold place, swizzled.
  assert (0 < 2 ^ a) by lia. assert (0 < 2 ^ b) as positive by lia.
  pose proof (Z.mod_pos_bound (row / rows) _ positive). set (mask := (row / rows) mod 2 ^ b) in *.
  split; [|split; [|split]].
  - intros column. rewrite <- Z.pow_add_r by assumption.
    apply xor_stays_below; [lia|]. rewrite Z.pow_add_r by assumption. nia.
  - intros one other same%(f_equal (fun x => Z.lxor x (mask * 2 ^ a))).
    now rewrite !Z.lxor_assoc, Z.lxor_nilpotent, !Z.lxor_0_r in same.
  - intros start aligned%Zdivide_mod. rewrite xor_of_runs, aligned, Z.add_0_r by assumption.
    apply Z.divide_factor_l.
  - intros column lane ? inside. rewrite !xor_of_runs by assumption.
    pose proof (Z.div_mod column (2 ^ a)). pose proof (Z.mod_pos_bound column (2 ^ a)).
    destruct (Z.div_mod_unique (2 ^ a) ((column + lane) / 2 ^ a) (column / 2 ^ a)
                ((column + lane) mod 2 ^ a) (column mod 2 ^ a + lane)) as [-> ->]; try lia.
    + left. now apply Z.mod_pos_bound.
    + rewrite <- Z.div_mod; lia.
Qed.

Example runs_of_eight_halves :
  is_power_of_two 8 /\ is_power_of_two 4 /\ (4 * 8 | 96) /\ swizzled 8 2 4 7 73 = 81.
Proof. repeat split; [exists 3|exists 2|exists 3]; easy. Qed.

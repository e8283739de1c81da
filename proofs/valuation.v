(* A p-adic dot product may skip the terms whose factors' valuations add up to the precision.
   Lower bounds on the valuations serve too, so whole tiles may be skipped. *)
From Assay Require Import integer_sums.

(* The greatest e <= digits for which p^e divides x. So zero has the valuation [digits]. *)
Fixpoint valuation (p : Z) (digits : nat) (x : Z) : nat :=
  match digits with
  | O => O
  | S fewer => if x mod p ^ Z.of_nat digits =? 0 then digits else valuation p fewer x
  end.

Lemma lower_power_divides p j k : (j <= k)%nat -> (p ^ Z.of_nat j | p ^ Z.of_nat k).
Proof.
  intros lower. exists (p ^ Z.of_nat (k - j)). rewrite <- Z.pow_add_r by lia. f_equal. lia.
Qed.

Theorem valuation_is_greatest p digits x e :
  0 < p -> (e <= valuation p digits x)%nat <-> (e <= digits)%nat /\ (p ^ Z.of_nat e | x).
Proof.
  intros positive. induction digits as [|fewer IH]; cbn [valuation].
  { split; [|easy]. intros ->%Nat.le_0_r. split; [lia|apply Z.divide_1_l]. }
  assert (nonzero : p ^ Z.of_nat (S fewer) <> 0) by (apply Z.pow_nonzero; lia).
  destruct (Z.eqb_spec (x mod p ^ Z.of_nat (S fewer)) 0) as [test|test];
    rewrite Z.mod_divide in test by exact nonzero.
  - split; [|easy]. eauto using Z.divide_trans, lower_power_divides.
  - rewrite IH. split; intros [lower divides]; (split; [|exact divides]); [lia|].
    inversion lower; subst; easy.
Qed.

(* Term k is a k * b k. The bounds may be the valuations themselves, or the least in k's tile. *)
Theorem valuation_skip_preserves_product {Term} p digits (terms : list Term)
    (a b : Term -> Z) (bound_a bound_b : Term -> nat) :
  0 < p ->
  (forall k, In k terms ->
     bound_a k <= valuation p digits (a k) /\ bound_b k <= valuation p digits (b k))%nat ->
  let kept := filter (fun k => bound_a k + bound_b k <? digits)%nat terms in
  sum_of (fun k => a k * b k) kept mod p ^ Z.of_nat digits =
  sum_of (fun k => a k * b k) terms mod p ^ Z.of_nat digits.
Proof.
  intros positive. induction terms as [|k rest IH]; simpl in *; intros bounds; [reflexivity|].
  destruct (Nat.ltb_spec (bound_a k + bound_b k) digits) as [_|skipped]; simpl.
  - rewrite Zplus_mod, IH, <- Zplus_mod; auto.
  - assert (vanishes : (p ^ Z.of_nat digits | a k * b k)).
    { destruct (bounds k) as [on_a on_b]; [auto|].
      apply valuation_is_greatest in on_a as [_ [x ->]], on_b as [_ [y ->]]; try exact positive.
      apply (Z.divide_trans _ _ _ (lower_power_divides p _ _ skipped)).
      exists (x * y). rewrite Nat2Z.inj_add, Z.pow_add_r by lia. ring. }
    rewrite <- Zplus_mod_idemp_l, (Zdivide_mod _ _ vanishes). auto.
Qed.

Example three_adic_terms :
  let terms := [(9, 18); (2, 27); (0, 5); (6, 7)] in
  let v := valuation 3 4 in
  filter (fun k => v (fst k) + v (snd k) <? 4)%nat terms = [(2, 27); (6, 7)] /\
  dot [(2, 27); (6, 7)] mod 81 = dot terms mod 81.
Proof.
  intros terms v. split; [reflexivity|].
  now apply (valuation_skip_preserves_product 3 4 terms fst snd
               (fun k => v (fst k)) (fun k => v (snd k))).
Qed.

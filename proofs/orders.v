(* What "a sum in any order" means: any tree over any permutation of the terms, fused or not.
   A dot product is such a sum, whose terms are the exact products. *)
From Coq Require Export Reals List Permutation Lra Lia.
From Flocq Require Export Core.
Export ListNotations.
Open Scope R_scope.

Fixpoint total (terms : list R) : R :=
  match terms with [] => 0 | x :: rest => x + total rest end.

Fixpoint mass (terms : list R) : R :=
  match terms with [] => 0 | x :: rest => Rabs x + mass rest end.

Fixpoint nonzeros (terms : list R) : nat :=
  match terms with
  | [] => 0
  | x :: rest => (if Req_bool x 0 then 0 else 1) + nonzeros rest
  end.

Definition products (pairs : list (R * R)) : list R := map (fun pair => fst pair * snd pair) pairs.

(* [accumulates rounds terms v]: some order of summation gives v. [rounds x y] says that an
   operation whose exact result is x may give y; each operation chooses for itself. *)
Inductive accumulates (rounds : R -> R -> Prop) : list R -> R -> Prop :=
| no_terms : accumulates rounds [] 0
| one_term x v : rounds x v -> accumulates rounds [x] v
| added left right a b v :
    accumulates rounds left a -> accumulates rounds right b -> rounds (a + b) v ->
    accumulates rounds (left ++ right) v
| fused x rest a v :
    accumulates rounds rest a -> rounds (x + a) v -> accumulates rounds (x :: rest) v
| reordered terms shuffled v :
    Permutation terms shuffled -> accumulates rounds terms v -> accumulates rounds shuffled v.

(* The same orders as programs, to show that the relation leaves none out. *)
Inductive tree :=
| Zero
| Term (x : R)
| Add (left right : tree)
| Fma (x : R) (rest : tree).

Fixpoint leaves (order : tree) : list R :=
  match order with
  | Zero => []
  | Term x => [x]
  | Add l r => leaves l ++ leaves r
  | Fma x rest => x :: leaves rest
  end.

Fixpoint evaluate (rounded : R -> R) (order : tree) : R :=
  match order with
  | Zero => 0
  | Term x => rounded x
  | Add l r => rounded (evaluate rounded l + evaluate rounded r)
  | Fma x rest => rounded (x + evaluate rounded rest)
  end.

Theorem every_tree_accumulates (rounds : R -> R -> Prop) rounded order terms :
  (forall x, rounds x (rounded x)) ->
  Permutation (leaves order) terms ->
  accumulates rounds terms (evaluate rounded order).
Proof.
  intros allowed shuffle. apply (reordered _ _ _ _ shuffle). clear shuffle.
  induction order; simpl; eauto using no_terms, one_term, added, fused.
Qed.

Lemma some_order_exists (rounds : R -> R -> Prop) rounded terms :
  (forall x, rounds x (rounded x)) -> exists v, accumulates rounds terms v.
Proof.
  intros allowed. induction terms as [|x rest [a IH]]; eauto using no_terms, fused.
Qed.

Lemma accumulates_weaken (strict loose : R -> R -> Prop) terms v :
  (forall x y, strict x y -> loose x y) -> accumulates strict terms v -> accumulates loose terms v.
Proof. intros weaker. induction 1; eauto using accumulates. Qed.

Lemma total_app l r : total (l ++ r) = total l + total r.
Proof. induction l; simpl; lra. Qed.

Lemma mass_app l r : mass (l ++ r) = mass l + mass r.
Proof. induction l; simpl; lra. Qed.

Lemma nonzeros_app l r : nonzeros (l ++ r) = (nonzeros l + nonzeros r)%nat.
Proof. induction l; simpl; lia. Qed.

Lemma total_shuffled l r : Permutation l r -> total l = total r.
Proof. induction 1; simpl; lra. Qed.

Lemma mass_shuffled l r : Permutation l r -> mass l = mass r.
Proof. induction 1; simpl; lra. Qed.

Lemma nonzeros_shuffled l r : Permutation l r -> nonzeros l = nonzeros r.
Proof. induction 1; simpl; lia. Qed.

Lemma total_le_mass l : Rabs (total l) <= mass l.
Proof.
  induction l as [|x l IH]; simpl; [rewrite Rabs_R0; lra|].
  pose proof (Rabs_triang x (total l)). lra.
Qed.

Lemma mass_nonnegative l : 0 <= mass l.
Proof. exact (Rle_trans _ _ _ (Rabs_pos _) (total_le_mass l)). Qed.

Lemma nonzeros_le_length l : (nonzeros l <= length l)%nat.
Proof. induction l as [|x l IH]; simpl; [|destruct (Req_bool x 0)]; lia. Qed.

Lemma all_zeros l : nonzeros l = 0%nat -> total l = 0 /\ mass l = 0.
Proof.
  induction l as [|x l IH]; simpl; [lra|].
  destruct (Req_bool_spec x 0) as [->|]; [|discriminate].
  intros none. rewrite Rabs_R0. specialize (IH none). lra.
Qed.

Lemma Forall_unshuffled (P : R -> Prop) l r : Permutation l r -> Forall P r -> Forall P l.
Proof. intros shuffle. apply Permutation_Forall, Permutation_sym, shuffle. Qed.

(* Whatever every term has and every rounded addition keeps, the result has. *)
Lemma accumulates_keeps (rounds : R -> R -> Prop) (P : R -> Prop) terms v :
  P 0 -> (forall a b, P a -> P b -> P (a + b)) -> (forall x y, P x -> rounds x y -> P y) ->
  accumulates rounds terms v -> Forall P terms -> P v.
Proof.
  intros zero adding rounding. induction 1; intros all.
  - exact zero.
  - inversion all; eauto.
  - apply Forall_app in all as []. eauto.
  - inversion all; eauto.
  - eauto using Forall_unshuffled.
Qed.

Example a_mixed_order (rounded : R -> R) :
  accumulates (fun x y => y = rounded x) [1; 2; 3]
    (rounded (rounded 3 + rounded (1 + rounded 2))).
Proof.
  apply (every_tree_accumulates _ rounded (Add (Term 3) (Fma 1 (Term 2)))); [reflexivity|].
  apply (Permutation_app_comm [3] [1; 2]).
Qed.

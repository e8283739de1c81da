(* Finite sums and products of integers, and the congruences that they keep.
   The layout lemmas and the exact domains share them. *)
From Coq Require Export ZArith Znumtheory List Permutation Lia.
Export ListNotations.
Open Scope Z_scope.

Fixpoint sum_of {A} (f : A -> Z) (items : list A) : Z :=
  match items with [] => 0 | item :: rest => f item + sum_of f rest end.

Definition sum : list Z -> Z := sum_of (fun x => x).
Definition product : list Z -> Z := fold_right Z.mul 1.
Definition dot : list (Z * Z) -> Z := sum_of (fun pair => fst pair * snd pair).

Section Sums.
  Context {A : Type}.
  Implicit Types (f g : A -> Z) (items : list A).

  Lemma sum_of_app f l r : sum_of f (l ++ r) = sum_of f l + sum_of f r.
  Proof. induction l; simpl; lia. Qed.

  Lemma sum_of_shuffled f l r : Permutation l r -> sum_of f l = sum_of f r.
  Proof. induction 1; simpl; lia. Qed.

  Lemma sum_of_same f g items :
    (forall x, In x items -> f x = g x) -> sum_of f items = sum_of g items.
  Proof. induction items; simpl; intros same; [|f_equal]; auto. Qed.

  Lemma sum_of_scaled f c items : sum_of f items * c = sum_of (fun x => f x * c) items.
  Proof. induction items; simpl; lia. Qed.

  Lemma sum_of_added f g items :
    sum_of (fun x => f x + g x) items = sum_of f items + sum_of g items.
  Proof. induction items; simpl; lia. Qed.

  Lemma sum_of_congruent f g n items :
    (forall x, f x mod n = g x mod n) -> sum_of f items mod n = sum_of g items mod n.
  Proof.
    intros same. induction items as [|x rest IH]; simpl; [reflexivity|].
    now rewrite Zplus_mod, same, IH, <- Zplus_mod.
  Qed.
End Sums.

Lemma sum_of_swapped {A B} (f : A -> B -> Z) l r :
  sum_of (fun x => sum_of (f x) r) l = sum_of (fun y => sum_of (fun x => f x y) l) r.
Proof.
  induction l as [|x l IH]; simpl; [now induction r|]. now rewrite sum_of_added, IH.
Qed.

Definition fits_signed (w x : Z) : Prop := - 2 ^ (w - 1) <= x < 2 ^ (w - 1).

(* Fixed-width arithmetic may wrap at every step and still end at the true value.
   Only the final result has to fit. *)
From Coq Require Import ZArith Lia.
Open Scope Z_scope.

(* Sums of products, in any order and grouping. *)
Inductive formula :=
| Number (x : Z)
| Plus (a b : formula)
| Minus (a b : formula)
| Times (a b : formula).

Fixpoint computed (keep : Z -> Z) (f : formula) : Z :=
  keep match f with
       | Number x => x
       | Plus a b => computed keep a + computed keep b
       | Minus a b => computed keep a - computed keep b
       | Times a b => computed keep a * computed keep b
       end.

Definition true_value : formula -> Z := computed (fun x => x).

(* To w bits. [least] is 0 for an unsigned type, and -2^(w-1) for a signed one. *)
Definition wrap (w least x : Z) : Z := least + (x - least) mod 2 ^ w.

Lemma wrap_congruent w least x : wrap w least x mod 2 ^ w = x mod 2 ^ w.
Proof. unfold wrap. now rewrite Zplus_mod_idemp_r, Zplus_minus. Qed.

Lemma computed_congruent w least f : computed (wrap w least) f mod 2 ^ w = true_value f mod 2 ^ w.
Proof.
  unfold true_value.
  induction f as [|a on_a b on_b|a on_a b on_b|a on_a b on_b]; simpl; rewrite wrap_congruent.
  - reflexivity.
  - now rewrite Zplus_mod, on_a, on_b, <- Zplus_mod.
  - now rewrite Zminus_mod, on_a, on_b, <- Zminus_mod.
  - now rewrite Zmult_mod, on_a, on_b, <- Zmult_mod.
Qed.

Lemma wrap_respects w least x y : x mod 2 ^ w = y mod 2 ^ w -> wrap w least x = wrap w least y.
Proof. intros same. unfold wrap. now rewrite Zminus_mod, same, <- Zminus_mod. Qed.

Theorem wrapped_sum_exact w least f :
  least <= true_value f < least + 2 ^ w -> computed (wrap w least) f = true_value f.
Proof.
  intros fits. transitivity (wrap w least (computed (wrap w least) f)).
  - destruct f; apply wrap_respects; symmetry; apply wrap_congruent.
  - rewrite (wrap_respects _ _ _ _ (computed_congruent w least f)).
    unfold wrap. rewrite Z.mod_small; lia.
Qed.

Example both_products_overflow_a_byte :
  let f := Plus (Times (Number 100) (Number 7)) (Times (Number (-90)) (Number 8)) in
  computed (wrap 8 (-128)) f = -20.
Proof. now apply (wrapped_sum_exact 8 (-128)). Qed.

(* From one index for each axis to an address, at any rank: the step that Z3's queries leave out.
   The definitions follow the functions of the same names in domains/tensor/tensor.cpp. *)
From Assay Require Export integer_sums.

Definition in_bounds (indices shape : list Z) : Prop :=
  Forall2 (fun index extent => 0 <= index < extent) indices shape.

Fixpoint offset_terms (indices strides : list Z) : list Z :=
  match indices, strides with
  | index :: indices, stride :: strides => index * stride :: offset_terms indices strides
  | _, _ => []
  end.

Definition offset_at (indices strides : list Z) : Z := sum (offset_terms indices strides).

Fixpoint dense_strides (shape : list Z) : list Z :=
  match shape with [] => [] | _ :: inner => product inner :: dense_strides inner end.

Definition flatten (indices shape : list Z) : Z := offset_at indices (dense_strides shape).

Lemma offset_at_cons index indices stride strides :
  offset_at (index :: indices) (stride :: strides) = index * stride + offset_at indices strides.
Proof. reflexivity. Qed.

Theorem flatten_in_range indices shape :
  in_bounds indices shape -> 0 <= flatten indices shape < product shape.
Proof.
  unfold flatten. induction 1; simpl; [easy|]. rewrite offset_at_cons. nia.
Qed.

Theorem flatten_injective one other shape :
  in_bounds one shape -> in_bounds other shape ->
  flatten one shape = flatten other shape -> one = other.
Proof.
  intros inside. revert other.
  induction inside as [|i extent one shape _ inside IH]; intros others also;
    inversion also as [|j ? other ? _ rest]; subst; [reflexivity|].
  pose proof (flatten_in_range _ _ inside). pose proof (flatten_in_range _ _ rest).
  unfold flatten in *. simpl. rewrite !offset_at_cons. intros same.
  assert (i = j) by nia. subst. f_equal. apply IH; [exact rest|lia].
Qed.

(* ---- Footprints ---- *)

Fixpoint span (shape strides : list Z) : Z * Z :=
  match shape, strides with
  | extent :: shape, stride :: strides =>
      let (first, last) := span shape strides in
      let reach := stride * (extent - 1) in
      if stride <? 0 then (first + reach, last) else (first, last + reach)
  | _, _ => (0, 1)
  end.

(* The offsets [first, last). *)
Definition footprint (shape strides : list Z) : Z * Z :=
  if product shape =? 0 then (0, 0) else span shape strides.

Definition within (range : Z * Z) (offset : Z) : Prop := fst range <= offset < snd range.

Lemma inhabited_shape indices shape : in_bounds indices shape -> (product shape =? 0) = false.
Proof. intros ?%flatten_in_range. apply Z.eqb_neq. lia. Qed.

Definition negative_part (x : Z) : Z := Z.min x 0.
Definition positive_part (x : Z) : Z := Z.max x 0.

Lemma signed_parts_within indices shape strides :
  in_bounds indices shape ->
  fst (footprint shape strides) <= sum_of negative_part (offset_terms indices strides) /\
  sum_of positive_part (offset_terms indices strides) < snd (footprint shape strides).
Proof.
  intros inside. unfold footprint. rewrite (inhabited_shape _ _ inside). revert strides.
  induction inside as [|index extent indices shape ? _ IH]; intros [|stride strides]; try easy.
  specialize (IH strides). simpl. destruct (span shape strides).
  unfold negative_part at 1. unfold positive_part at 1.
  destruct (Z.ltb_spec stride 0); simpl in *.
  - rewrite Z.min_l, Z.max_r; nia.
  - rewrite Z.min_r, Z.max_l; nia.
Qed.

Lemma sum_between_signed_parts terms :
  sum_of negative_part terms <= sum terms <= sum_of positive_part terms /\
  sum_of negative_part terms <= 0 <= sum_of positive_part terms.
Proof.
  unfold sum. induction terms as [|x rest IH]; simpl; [lia|].
  assert (negative_part x <= x <= positive_part x /\ negative_part x <= 0 <= positive_part x)
    by (clear; unfold negative_part, positive_part; lia).
  lia.
Qed.

(* [taken] is any selection of the terms: one term, or any subtree of any order of addition. *)
Theorem partial_offset_fits indices shape strides taken left_out :
  in_bounds indices shape -> Permutation (taken ++ left_out) (offset_terms indices strides) ->
  let range := footprint shape strides in
  within range (sum taken) /\
  forall w, fits_signed w (fst range) -> fits_signed w (snd range - 1) -> fits_signed w (sum taken).
Proof.
  intros inside selection range. apply (signed_parts_within _ _ strides) in inside.
  rewrite <- !(sum_of_shuffled _ _ _ selection), !sum_of_app in inside.
  pose proof (sum_between_signed_parts taken). pose proof (sum_between_signed_parts left_out).
  assert (within range (sum taken)) by (unfold within, range; lia).
  unfold within, fits_signed in *. split; intros; lia.
Qed.

Theorem offset_within_footprint indices shape strides :
  in_bounds indices shape -> within (footprint shape strides) (offset_at indices strides).
Proof.
  intros inside. apply (partial_offset_fits indices shape strides _ [] inside).
  now rewrite app_nil_r.
Qed.

Theorem address_aligned width base size indices strides :
  (width | base) -> Forall (fun term => (width | term * size)) (offset_terms indices strides) ->
  (width | base + offset_at indices strides * size).
Proof.
  intros aligned terms. apply Z.divide_add_r; [exact aligned|]. unfold offset_at, sum.
  induction terms; simpl; [apply Z.divide_0_r|].
  rewrite Z.mul_add_distr_r. now apply Z.divide_add_r.
Qed.

(* ---- Overlap ---- *)

(* A stride and an extent. *)
Notation axis := (Z * Z)%type.

Definition precedes (a b : axis) : bool :=
  (Z.abs (fst a) <? Z.abs (fst b)) || (Z.abs (fst a) =? Z.abs (fst b)) && (snd a <=? snd b).

Fixpoint insert (a : axis) (axes : list axis) : list axis :=
  match axes with
  | b :: rest => if precedes a b then a :: axes else b :: insert a rest
  | [] => [a]
  end.

Definition sort : list axis -> list axis := fold_right insert [].

Fixpoint interleaves (reach : Z) (axes : list axis) : bool :=
  match axes with
  | [] => false
  | (stride, extent) :: rest =>
      (Z.abs stride <=? reach) || interleaves (reach + Z.abs stride * (extent - 1)) rest
  end.

Definition long_axes (shape strides : list Z) : list axis :=
  filter (fun a => 1 <? snd a) (combine strides shape).

Definition may_overlap (shape strides : list Z) : bool :=
  if product shape =? 0 then false else interleaves 0 (sort (long_axes shape strides)).

Lemma sort_permutes axes : Permutation (sort axes) axes.
Proof.
  induction axes as [|a axes IH]; simpl; [constructor|]. rewrite <- IH at 2. clear IH.
  induction (sort axes) as [|b rest IH]; simpl; [reflexivity|].
  destruct (precedes a b); [reflexivity|]. rewrite IH. apply perm_swap.
Qed.

(* An axis, and the difference between two indices along it. *)
Notation move := (axis * Z)%type.
Definition is_short (m : move) : Prop := Z.abs (snd m) < snd (fst m).
Definition distance : list move -> Z := sum_of (fun m => snd m * fst (fst m)).

(* The axes before it cannot make up for a move along a later one. *)
Lemma nested_moves_cannot_cancel moves : forall reach moved,
  interleaves reach (map fst moves) = false -> Forall is_short moves ->
  Z.abs moved <= reach -> moved + distance moves = 0 ->
  moved = 0 /\ Forall (fun m => snd m = 0) moves.
Proof.
  unfold distance. induction moves as [|[[stride extent] step] rest IH]; simpl; intros reach moved.
  { split; [lia|constructor]. }
  intros [beyond%Z.leb_gt nested]%Bool.orb_false_elim [short shorts]%Forall_cons_iff near back.
  red in short. simpl in short. pose proof (Z.abs_mul step stride) as size.
  assert (Z.abs step * Z.abs stride <= (extent - 1) * Z.abs stride)
    by (apply Z.mul_le_mono_nonneg_r; lia).
  destruct (IH _ (moved + step * stride) nested shorts) as [cancelled still]; [lia..|].
  assert (Z.abs step < 1) by (apply Z.mul_lt_mono_pos_r with (Z.abs stride); lia).
  replace step with 0 in * by lia. split; [lia|now constructor].
Qed.

Lemma moves_between one shape : in_bounds one shape -> forall other strides,
  in_bounds other shape -> length strides = length shape ->
  exists moves, map fst moves = long_axes shape strides /\ Forall is_short moves /\
    distance moves = offset_at one strides - offset_at other strides /\
    (Forall (fun m => snd m = 0) moves -> one = other).
Proof.
  induction 1 as [|i extent one shape ? _ IH]; intros others [|stride strides] also; try easy;
    inversion also as [|j ? other ? ? rest]; subst; intros [=].
  { now exists []. }
  destruct (IH other strides) as (moves & axes & short & moved & same); try assumption.
  unfold long_axes, distance in *. rewrite !offset_at_cons. simpl.
  destruct (Z.ltb_spec 1 extent).
  - exists ((stride, extent, i - j) :: moves). simpl. repeat split.
    + now f_equal.
    + constructor; [red; simpl; lia|exact short].
    + lia.
    + intros [still ->%same]%Forall_cons_iff. simpl in still. f_equal. lia.
  - replace j with i by lia. exists moves. repeat split; try assumption; [lia|now intros ->%same].
Qed.

Theorem strided_injective one other shape strides :
  length strides = length shape -> may_overlap shape strides = false ->
  in_bounds one shape -> in_bounds other shape ->
  offset_at one strides = offset_at other strides -> one = other.
Proof.
  intros rank apart inside also same. unfold may_overlap in apart.
  rewrite (inhabited_shape _ _ inside) in apart.
  destruct (moves_between _ _ inside _ _ also rank) as (moves & axes & short & moved & conclude).
  rewrite <- axes in apart.
  destruct (Permutation_map_inv _ _ (sort_permutes (map fst moves))) as (sorted & order & shuffle).
  rewrite order in apart. apply conclude, (Permutation_Forall (Permutation_sym shuffle)).
  apply (nested_moves_cannot_cancel sorted 0 0 apart); [now rewrite <- shuffle|easy|].
  unfold distance in *. rewrite <- (sum_of_shuffled _ _ _ shuffle). lia.
Qed.

Example a_dense_element : in_bounds [1; 2; 3] [2; 3; 4] /\ flatten [1; 2; 3] [2; 3; 4] = 23.
Proof. split; [repeat constructor|]; easy. Qed.

Example a_reversed_and_padded_layout :
  may_overlap [2; 1; 3; 4] [-1; 0; 10; 2] = false /\ may_overlap [2; 3] [2; 1] = true /\
  footprint [2; 1; 3; 4] [-1; 0; 10; 2] = (-1, 27) /\ fits_signed 8 (-1) /\ fits_signed 8 26.
Proof. easy. Qed.

Example a_selection_of_terms : Permutation ([6] ++ [-1; 20]) (offset_terms [1; 2; 3] [-1; 10; 2]).
Proof. apply Permutation_app_comm. Qed.

Example an_aligned_vector : (16 | 4096 + offset_at [3; 8] [-12; 1] * 4).
Proof. apply address_aligned; repeat constructor; now apply Z.mod_divide. Qed.

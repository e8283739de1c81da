(* The induction behind every error bound, over the reals alone: terms are perturbed, additions
   have a relative error, adding zero is exact, and any small partial result may be flushed. *)
From Assay Require Export orders.

Section Model.
  (* A term x errs by [share * |x| + tiny], an addition by [u] of its result. *)
  Variables u share tiny floor : R.
  Context (u_nonnegative : 0 <= u) (share_nonnegative : 0 <= share).
  Context (tiny_nonnegative : 0 <= tiny) (floor_nonnegative : 0 <= floor).

  Definition adds_to (a b v : R) : Prop :=
    Rabs (v - (a + b)) <= u * Rabs (a + b) /\ (a = 0 \/ b = 0 -> v = a + b).

  Inductive modelled : list R -> R -> Prop :=
  | model_empty : modelled [] 0
  | model_term x v : Rabs (v - x) <= share * Rabs x + tiny -> (x = 0 -> v = 0) -> modelled [x] v
  | model_add l r a b v : modelled l a -> modelled r b -> adds_to a b v -> modelled (l ++ r) v
  | model_flush l v : modelled l v -> Rabs v <= floor -> modelled l 0
  | model_reorder l r v : Permutation l r -> modelled l v -> modelled r v.

  (* The perturbed terms' magnitudes add up to at most this. *)
  Definition weight (terms : list R) : R := (1 + share) * mass terms + INR (nonzeros terms) * tiny.

  (* A flush leaves a zero, and only a further term can give the next flush something to lose. So
     n terms suffer at most n flushes, and one fewer while their sum is not zero. *)
  Let live (v : R) : R := if Req_bool v 0 then 0 else 1.

  (* The last addition magnifies earlier losses by 1 + u. A flushed term has no further rounding
     errors, and what it saves pays for that. *)
  Let discounted := floor / (1 + u).

  (* Of a partial result v of n terms with sum S and mass M, where X bounds its magnitude. *)
  Let within (n X M S v : R) : Prop :=
    Rabs v <= X /\
    Rabs (v - S) <= X - M + n * floor /\
    (v <> 0 -> Rabs (v - S) <= X - M + (n - 1) * discounted).

  Let invariant (terms : list R) (v : R) : Prop :=
    let n := nonzeros terms in
    (n = 0%nat -> v = 0) /\
    within (INR n) ((1 + u) ^ (n - 1) * weight terms) (mass terms) (total terms) v /\
    ((2 <= n)%nat ->
     Rabs (v - total terms) <=
       (1 + u) * ((1 + u) ^ (n - 2) * weight terms - mass terms) + u * Rabs (total terms)
       + (INR n - live v) * floor).

  Lemma discount : floor = (1 + u) * discounted /\ 0 <= discounted <= floor.
  Proof.
    assert (floor = (1 + u) * discounted) by (unfold discounted; field; lra).
    assert (0 <= discounted) by nra. nra.
  Qed.

  Lemma live_cases v : v = 0 /\ live v = 0 \/ v <> 0 /\ live v = 1.
  Proof. unfold live. destruct (Req_bool_spec v 0); auto. Qed.

  Lemma mass_le_weight terms : mass terms <= weight terms.
  Proof.
    unfold weight. pose proof (mass_nonnegative terms). pose proof (pos_INR (nonzeros terms)). nra.
  Qed.

  Lemma grown_weight terms j k :
    (j <= k)%nat -> mass terms <= (1 + u) ^ j * weight terms <= (1 + u) ^ k * weight terms.
  Proof.
    intros fewer. pose proof (mass_le_weight terms). pose proof (mass_nonnegative terms).
    assert (1 <= (1 + u) ^ j) by (apply pow_R1_Rle; lra).
    assert ((1 + u) ^ j <= (1 + u) ^ k) by (apply Rle_pow; [lra|exact fewer]).
    split; nra.
  Qed.

  Lemma weight_app l r : weight (l ++ r) = weight l + weight r.
  Proof. unfold weight. rewrite mass_app, nonzeros_app, plus_INR. ring. Qed.

  Lemma within_widened n X Y M S v : X <= Y -> within n X M S v -> within n Y M S v.
  Proof. intros wider (? & ? & sharp). repeat split; [| |intros ?%sharp]; lra. Qed.

  Lemma as_operand n X M S v :
    1 <= n -> Rabs S <= M <= X -> within n X M S v ->
    Rabs (v - S) <= X - M + (n - live v) * floor /\
    Rabs (v - S) + u * Rabs v <= (1 + u) * X - M + (n - live v) * discounted.
  Proof.
    intros some [small heavy] (size & loose & sharp). destruct discount as (undo & ? & ?).
    destruct (live_cases v) as [[-> ->]|[nonzero ->]].
    - rewrite Rabs_R0, Rminus_0_l, Rabs_Ropp in *. split; [lra|].
      apply Rmult_le_reg_l with (1 + u); [lra|]. rewrite undo in loose.
      pose proof (Rabs_pos S).
      assert (u * Rabs S <= u * X) by (apply Rmult_le_compat_l; lra).
      assert (0 <= u * X) by (apply Rmult_le_pos; lra).
      assert (0 <= u * (X + u * X - M)) by (apply Rmult_le_pos; lra). lra.
    - specialize (sharp nonzero).
      assert ((n - 1) * discounted <= (n - 1) * floor) by (apply Rmult_le_compat_l; lra).
      assert (u * Rabs v <= u * X) by (apply Rmult_le_compat_l; lra). lra.
  Qed.

  Lemma one_addition m n X Y M N S T a b v :
    1 <= m -> 1 <= n -> Rabs S <= M <= X -> Rabs T <= N <= Y ->
    within m X M S a -> within n Y N T b -> adds_to a b v ->
    within (m + n) ((1 + u) * (X + Y)) (M + N) (S + T) v /\
    Rabs (v - (S + T)) <=
      (1 + u) * (X + Y - (M + N)) + u * Rabs (S + T) + (m + n - live v) * floor.
  Proof.
    intros some_a some_b mass_a mass_b on_a on_b [near exact].
    destruct (as_operand _ _ _ _ _ some_a mass_a on_a) as [plain_a rounded_a].
    destruct (as_operand _ _ _ _ _ some_b mass_b on_b) as [plain_b rounded_b].
    destruct on_a as (size_a & _ & sharp_a), on_b as (size_b & _ & sharp_b).
    destruct discount as (undo & ? & ?).
    assert (inherited : Rabs (a + b - (S + T)) <= Rabs (a - S) + Rabs (b - T)).
    { replace (a + b - (S + T)) with (a - S + (b - T)) by ring. apply Rabs_triang. }
    assert (split_error : Rabs (v - (S + T)) <= Rabs (v - (a + b)) + Rabs (a + b - (S + T))).
    { replace (v - (S + T)) with (v - (a + b) + (a + b - (S + T))) by ring. apply Rabs_triang. }
    pose proof (Rabs_triang a b) as sizes.
    pose proof (Rmult_le_compat_l u _ _ u_nonnegative sizes).
    assert (lives : 0 <= live v <= live a + live b).
    { destruct (live_cases a) as [[]|[]], (live_cases b) as [[]|[]], (live_cases v) as [[]|[]];
        lra. }
    assert (error :
      Rabs (v - (S + T)) <= (1 + u) * (X + Y) - (M + N) + (m + n - live v) * discounted).
    { assert (live v * discounted <= (live a + live b) * discounted)
        by (apply Rmult_le_compat_r; lra).
      lra. }
    repeat split.
    - pose proof (Rabs_triang_inv v (a + b)).
      assert (u * (Rabs a + Rabs b) <= u * (X + Y)) by (apply Rmult_le_compat_l; lra). lra.
    - assert ((m + n) * discounted <= (m + n) * floor) by (apply Rmult_le_compat_l; lra).
      assert (0 <= live v * discounted) by (apply Rmult_le_pos; lra). lra.
    - intros nonzero. destruct (live_cases v) as [[]|[_ one]]; [easy|]. now rewrite one in error.
    - assert (a = 0 \/ b = 0 \/ a <> 0 /\ b <> 0) as cases by lra.
      rewrite <- or_assoc in cases. destruct cases as [zero|[live_a live_b]].
      + assert (live v * floor <= (live a + live b) * floor) by (apply Rmult_le_compat_r; lra).
        assert (0 <= u * (X + Y - (M + N))) by (apply Rmult_le_pos; lra).
        pose proof (Rmult_le_pos u _ u_nonnegative (Rabs_pos (S + T))).
        rewrite <- (exact zero) in inherited. lra.
      + specialize (sharp_a live_a). specialize (sharp_b live_b).
        pose proof (Rabs_triang_inv (a + b) (S + T)).
        set (before := X + Y - (M + N) + (m + n - 2) * discounted).
        assert (Rabs (a + b - (S + T)) <= before) by (unfold before; lra).
        assert (u * Rabs (a + b) <= u * (Rabs (S + T) + before))
          by (apply Rmult_le_compat_l; lra).
        assert (live v * floor <= 2 * floor) by (destruct (live_cases v) as [[_ ->]|[_ ->]]; lra).
        unfold before in *. rewrite undo in *. lra.
  Qed.

  Lemma invariant_same l r v :
    nonzeros r = nonzeros l -> mass r = mass l -> total r = total l ->
    invariant l v -> invariant r v.
  Proof. unfold invariant, weight. now intros -> -> ->. Qed.

  Lemma invariant_empty : invariant [] 0.
  Proof.
    unfold invariant, within, weight; simpl. rewrite Rminus_0_r, Rabs_R0.
    repeat split; intros; lra || lia.
  Qed.

  Lemma invariant_term x v :
    Rabs (v - x) <= share * Rabs x + tiny -> (x = 0 -> v = 0) -> invariant [x] v.
  Proof.
    intros near zero. destruct (Req_dec x 0) as [->|nonzero].
    - rewrite zero by reflexivity. apply (invariant_same []), invariant_empty; simpl.
      + now rewrite Req_bool_true.
      + rewrite Rabs_R0; lra.
      + lra.
    - unfold invariant, within, weight; simpl. rewrite Req_bool_false by exact nonzero.
      simpl. rewrite !Rplus_0_r. pose proof (Rabs_triang_inv v x).
      repeat split; intros; lra || lia.
  Qed.

  Lemma invariant_add l r a b v :
    invariant l a -> invariant r b -> adds_to a b v -> invariant (l ++ r) v.
  Proof.
    intros on_l on_r sum.
    destruct (Nat.eq_dec (nonzeros l) 0) as [none|some_l].
    { destruct (all_zeros l none). pose proof (proj1 on_l none).
      replace v with b by (destruct sum; lra).
      apply (invariant_same r); rewrite ?nonzeros_app, ?mass_app, ?total_app; lra || lia || easy. }
    destruct (Nat.eq_dec (nonzeros r) 0) as [none|some_r].
    { destruct (all_zeros r none). pose proof (proj1 on_r none).
      replace v with a by (destruct sum; lra).
      apply (invariant_same l); rewrite ?nonzeros_app, ?mass_app, ?total_app; lra || lia || easy. }
    unfold invariant. rewrite nonzeros_app, mass_app, total_app, weight_app, plus_INR.
    set (k := (nonzeros l + nonzeros r - 2)%nat).
    replace (nonzeros l + nonzeros r - 1)%nat with (S k) by lia.
    destruct (grown_weight l (nonzeros l - 1) k) as [? wider_l]; [lia|].
    destruct (grown_weight r (nonzeros r - 1) k) as [? wider_r]; [lia|].
    pose proof (total_le_mass l). pose proof (total_le_mass r).
    destruct on_l as (_ & on_l & _), on_r as (_ & on_r & _).
    apply (within_widened _ _ _ _ _ _ wider_l) in on_l.
    apply (within_widened _ _ _ _ _ _ wider_r) in on_r.
    eapply one_addition in sum as [kept last]; [| | | | |exact on_l|exact on_r];
      try (apply (le_INR 1); lia); try lra.
    split; [lia|]. split; [|intros _; lra].
    revert kept. apply within_widened. simpl. lra.
  Qed.

  Lemma invariant_flush l v : invariant l v -> Rabs v <= floor -> invariant l 0.
  Proof.
    intros kept small. destruct (live_cases v) as [[<- _]|[nonzero one]]; [exact kept|].
    destruct kept as (none & (size & _ & sharp) & last). specialize (sharp nonzero).
    assert (Rabs (0 - total l) <= Rabs (v - total l) + Rabs v).
    { rewrite <- (Rabs_Ropp v). replace (0 - total l) with (v - total l + - v) by ring.
      apply Rabs_triang. }
    assert (1 <= INR (nonzeros l)) by (apply (le_INR 1); destruct (nonzeros l); [tauto|lia]).
    assert ((INR (nonzeros l) - 1) * discounted <= (INR (nonzeros l) - 1) * floor)
      by (apply Rmult_le_compat_l; [lra|apply discount]).
    pose proof (Rabs_pos v). repeat split; rewrite ?Rabs_R0; try lra.
    intros many%last. rewrite one in many. destruct (live_cases 0) as [[_ ->]|[]]; lra.
  Qed.

  Lemma modelled_invariant terms v : modelled terms v -> invariant terms v.
  Proof.
    induction 1 as [| | | |l r v shuffle _ IH].
    - apply invariant_empty.
    - now apply invariant_term.
    - eapply invariant_add; eassumption.
    - eapply invariant_flush; eassumption.
    - apply (invariant_same l), IH; symmetry;
        auto using nonzeros_shuffled, mass_shuffled, total_shuffled.
  Qed.

  (* Every addition is charged against the mass. *)
  Lemma modelled_plain_bound terms v :
    modelled terms v ->
    Rabs (v - total terms) <=
      (1 + u) ^ (nonzeros terms - 1) * weight terms - mass terms + INR (nonzeros terms) * floor.
  Proof. intros (_ & (_ & bound & _) & _)%modelled_invariant. exact bound. Qed.

  (* The last addition is charged against the result. *)
  Lemma modelled_sharp_bound terms v n before result :
    modelled terms v -> (nonzeros terms <= n)%nat -> Rabs (total terms) <= result ->
    (1 + u) ^ (n - 2) * weight terms - mass terms <= before ->
    Rabs (v - total terms) <=
      if (2 <=? n)%nat then before + u * (result + before) + INR n * floor else before + floor.
  Proof.
    intros model count size earlier. pose proof (Rabs_pos (total terms)).
    pose proof (Rmult_le_compat_r floor _ _ floor_nonnegative (le_INR _ _ count)) as flushes.
    destruct (le_lt_dec 2 (nonzeros terms)) as [many|few].
    - destruct (modelled_invariant _ _ model) as (_ & _ & last). specialize (last many).
      destruct (Nat.leb_spec 2 n); [|lia].
      destruct (grown_weight terms (nonzeros terms - 2) (n - 2)); [lia|].
      set (own := (1 + u) ^ (nonzeros terms - 2) * weight terms - mass terms) in *.
      assert (own <= before) by (unfold own; lra).
      assert (u * (Rabs (total terms) + own) <= u * (result + before))
        by (apply Rmult_le_compat_l; lra).
      destruct (live_cases v) as [[_ known]|[_ known]]; rewrite known in last; lra.
    - apply modelled_plain_bound in model.
      destruct (grown_weight terms (nonzeros terms - 1) (n - 2)); [lia|].
      assert (0 <= u * (result + before)) by (apply Rmult_le_pos; lra).
      assert (INR (nonzeros terms) * floor <= 1 * floor)
        by (apply Rmult_le_compat_r, (le_INR _ 1); lra || lia).
      destruct (2 <=? n)%nat; lra.
  Qed.
End Model.

(* Values of the definitions that the theorems speak of, for tests/proofs/values_test.cpp.
   A line is a kind and groups of integers. Each fits a machine word, which Coq prints quickly. *)
From Coq Require Import String Bool.
From Coq Require Uint63 Sint63.
From Flocq Require Import Operations.
From Assay Require Import dyadic_bounds layout swizzle.
Open Scope Z_scope.

Definition line := (string * list (list Z))%type.
Definition scaled : Z -> Z -> dyadic := Float radix2.
Definition each {A B} (items : list A) (f : A -> list B) : list B := flat_map f items.

(* The rational m * 2^e as e, then m's digits in base 2^48, lowest first, each with m's sign. *)
Definition written (x : dyadic) : list Z :=
  let size := Z.abs (Fnum x) in
  Fexp x :: map (fun i => Z.sgn (Fnum x) * Z.land (Z.shiftr size (48 * Z.of_nat i)) (Z.ones 48))
              (seq 0 (S (Z.to_nat (Z.log2 size / 48)))).

(* ---- Sums and dot products ---- *)

Record format := { emin : Z; bits : Z; floor_exponent : Z }.
Definition f32 := Build_format (-149) 24 (-126).
Definition f64 := Build_format (-1074) 53 (-1022).
Definition bf16 := Build_format (-133) 8 (-126).
Definition f16 := Build_format (-24) 11 (-24).

(* So many terms a * b. In a sum, b is 1. *)
Definition run := (Z * dyadic * dyadic)%type.

Definition terms_in (runs : list run) : list dyadic :=
  each runs (fun '(count, a, b) => repeat (a * b)%dyadic (Z.to_nat count)).

(* KIND | precision, floor | count, m, e, m, e for each run | true result | tolerance *)
Definition bound_line (kind : string) (f : format) (bound : list dyadic -> dyadic)
    (runs : list run) : line :=
  let terms := terms_in runs in
  (kind, [[bits f; floor_exponent f];
          each runs (fun '(count, a, b) => [count; Fnum a; Fexp a; Fnum b; Fexp b]);
          written (dyadic_total terms); written (bound terms)]).

Definition sum_line f := bound_line "sum" f (tolerance (bits f) (floor_exponent f) false).
Definition dot_line f := bound_line "dot" f (tolerance (bits f) (floor_exponent f) true).
Definition filter_line := bound_line "filter" f32 (filter_tolerance (emin f64) (bits f64)).

(* Terms that use every bit: of one sign, of both, and cancelling among zeros. *)
Definition spread (f : format) (counts exponents : list Z) (factor : Z -> dyadic)
    : list (list run) :=
  each counts (fun n => each exponents (fun e =>
    let term count m := (count, scaled m e, factor e) in
    let large := 2 ^ bits f - 3 in
    [[term n large];
     [term (n - n / 2) (- large); term (n / 2) (2 ^ (bits f - 1) + 5)];
     [term (n - n / 2) large; (3, whole 0, whole 1); term (n / 2) (- large)]])).

Definition sums f counts exponents := spread f counts exponents (fun _ => whole 1).
Definition dots f counts exponents := spread f counts exponents (scaled (2 ^ bits f - 7)).

(* On each side of the two edges of zero tolerance: the mass, and the floor. *)
Definition edges (f : format) : list (list run) :=
  let one := whole 1 in
  each [1; 2] (fun n => [[(1, scaled (2 ^ bits f - 1) (-4), one); (n, scaled (-1) (-4), one)]]) ++
  each [floor_exponent f; Z.max (emin f) (floor_exponent f - 1)]
    (fun e => [[(5, scaled 3 e, one)]]).

Definition bound_lines : list line :=
  map (sum_line f32)
    (sums f32 [1; 2; 3; 10; 100] [-149; -24; 60] ++ sums f32 [4096] [0] ++ edges f32) ++
  map (sum_line f64) (sums f64 [2; 3; 100] [-1074; -53] ++ edges f64) ++
  map (sum_line f16) (sums f16 [2; 3; 100] [-24; -16] ++ edges f16) ++
  map (sum_line bf16) (sums bf16 [2; 3] [-133] ++ sums bf16 [2; 258; 260] [0] ++ edges bf16) ++
  map (dot_line f32) (dots f32 [1; 2; 3; 10] [-95; -24; 20] ++ dots f32 [1000] [0] ++ edges f32) ++
  map (dot_line f64) (dots f64 [1; 2; 3; 20] [-580; -53] ++ edges f64) ++
  map filter_line (dots f32 [2; 40; 200] [-24]).

(* ---- Layouts ---- *)

Definition shapes : list (list Z) :=
  [[]; [5]; [0; 3]; [3; 4]; [4; 1; 3]; [2; 3; 2]; [2; 2; 2; 2; 2; 2; 2; 2]; [65536; 3; 70000]].

Definition some_indices (shape : list Z) : list (list Z) :=
  if product shape =? 0 then []
  else [map (fun n => n - 1) shape; map (fun n => n / 2) shape; map (fun n => 7 mod n) shape].

Fixpoint tuples (values : list Z) (rank : nat) : list (list Z) :=
  match rank with
  | O => [[]]
  | S lower => each values (fun value => map (cons value) (tuples values lower))
  end.

Definition some_strides (shape : list Z) : list (list Z) :=
  [dense_strides shape; map Z.opp (dense_strides shape); rev (dense_strides (rev shape))] ++
  if (3 <? Z.of_nat (List.length shape)) || (100 <? product shape) then []
  else tuples [-6; -1; 0; 2; 3] (List.length shape).

(* flatten | shape | indices | position
   footprint | shape | strides | first, last | may overlap
   offset | indices | strides | offset *)
Definition layout_lines : list line :=
  each shapes (fun shape =>
    map (fun indices => ("flatten"%string, [shape; indices; [flatten indices shape]]))
      (some_indices shape) ++
    each (some_strides shape) (fun strides =>
      let (first, last) := footprint shape strides in
      ("footprint"%string, [shape; strides; [first; last]; [Z.b2z (may_overlap shape strides)]]) ::
      map (fun indices => ("offset"%string, [indices; strides; [offset_at indices strides]]))
        (firstn 1 (some_indices shape)))).

(* swizzle | run, rows, period | row length, row | where each column goes *)
Definition swizzle_lines : list line :=
  each [(1, 1, 1); (1, 1, 8); (4, 2, 4); (8, 1, 2); (2, 3, 8)] (fun '(run, rows, period) =>
    let row_length := 3 * period * run in
    map (fun row =>
      ("swizzle"%string,
       [[run; rows; period]; [row_length; row];
        map (fun column => swizzled run rows period row (Z.of_nat column))
          (seq 0 (Z.to_nat row_length))]))
      [0; 1; 2; 7; 29]).

Set Printing Depth 1000000.
Import Sint63.
Open Scope sint63_scope.
Redirect "values" Eval vm_compute in
  map (fun '(kind, groups) => (kind, map (map Uint63.of_Z) groups))
    (bound_lines ++ layout_lines ++ swizzle_lines).

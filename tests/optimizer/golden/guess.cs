// Guarded devirtualisation.

static int GuessesOneType(Shape shape) => shape.Sides();
/* fires on GuessesOneType(triangle)
b0(v0): weight 1.00
  poll  ; roots v0
  raise NullReference if Eq.I64 v0, 0
  v1 = load I64 immutable [v0]
  if Eq.I64 v1, type Triangle then b2(3) else b1
b1: weight 0.00
  count a miss
  v2 = target of Shape.Sides() for v0, v1  ; roots v0
  v3 = seldom call *v2 (v0)
  v4 = result 0 of v3
  jump b2(v4)
b2(v5): weight 1.00
  return v5
*/

// The commoner type is tested first.
static int GuessesTwoTypes(Shape shape) => shape.Sides();
/* fires on GuessesTwoTypes(i % 4 == 0 ? triangle : square)
b0(v0): weight 1.00
  poll  ; roots v0
  raise NullReference if Eq.I64 v0, 0
  v1 = load I64 immutable [v0]
  if Eq.I64 v1, type Square then b3(4) else b1
b1: weight 0.25
  if Eq.I64 v1, type Triangle then b3(3) else b2
b2: weight 0.00
  count a miss
  v2 = target of Shape.Sides() for v0, v1  ; roots v0
  v3 = seldom call *v2 (v0)
  v4 = result 0 of v3
  jump b3(v4)
b3(v5): weight 1.00
  return v5
*/

static Func<int> sides = triangle.Sides;

static int GuessesADelegatesMethod(Func<int> function) => function();
/* fires on GuessesADelegatesMethod(sides)
b0(v0): weight 1.00
  poll  ; roots v0
  raise NullReference if Eq.I64 v0, 0
  v1 = load I64 field [v0+24]
  v2 = load Ref field [v0+8]
  if Eq.I64 v1, method Triangle.Sides() then b2(3) else b1
b1: weight 0.00
  count a miss
  v3 = seldom call *v1 (v2)
  v4 = result 0 of v3
  jump b2(v4)
b2(v5): weight 1.00
  return v5
*/

// Only the square is worth a guard.
static int LeavesARareTypeToTheCall(Shape shape) => shape.Sides();
/* holds back on LeavesARareTypeToTheCall(i % 20 == 0 ? triangle : square)
b0(v0): weight 1.00
  poll  ; roots v0
  raise NullReference if Eq.I64 v0, 0
  v1 = load I64 immutable [v0]
  if Eq.I64 v1, type Square then b2(4) else b1
b1: weight 0.05
  v2 = target of Shape.Sides() for v0, v1  ; roots v0
  v3 = seldom call *v2 (v0)
  v4 = result 0 of v3
  jump b2(v4)
b2(v5): weight 1.00
  return v5
*/

// The type is known, so there is nothing to guess.
static int NeedsNoGuard() => ((Shape)new Square()).Sides();
/* holds back on NeedsNoGuard()
b0: weight 1.00
  return 4
*/

// Polls, and the roots of each safepoint, which are always there.

// The poll keeps the cursor alive.
static void PollsInALoop(Cell a)
{
    do a = a.Next; while (a != null);
}
/* shows on PollsInALoop(cell)
b0(v0): weight 0.99
  jump b1(v0)
b1(v1): weight 0.99
  poll  ; roots v1
  raise NullReference if Eq.I64 v1, 0
  v2 = load Ref field [v1+8]
  if Ne.I64 v2, 0 then b1(v2) else b2
b2: weight 0.99
  return
*/

static int StripMinesACountedLoop(int n)
{
    int sum = 0;
    for (int i = 0; i < n; i++) sum ^= i;
    return sum;
}
/* shows on StripMinesACountedLoop(20)
b0(v0): weight 1.00
  if Gt.I32 v0, 0 then b1(0, 0) else b5(0)
b1(v1, v2): weight 1.00
  v3 = Add.I32 v2, 8192
  v4 = And.I32 v3, -4096
  v5 = select v4 if Lt.I32 v4, v0 else v0
  jump b2(v1, v2)
b2(v6, v7): weight 19.80
  v8 = Xor.I32 v6, v7
  v9 = Add.I32 v7, 1
  if Lt.I32 v9, v5 then b2(v8, v9) else b3
b3: weight 1.00
  if Lt.I32 v9, v0 then b4 else b5(v8)
b4: weight 0.00
  poll
  jump b1(v8, v9)
b5(v10): weight 0.99
  return v10
*/

static int NeedsNoPollInAShortLoop(int x)
{
    for (int i = 0; i < 10; i++) x = x * 3 + i;
    return x;
}
/* shows on NeedsNoPollInAShortLoop(i)
b0(v0): weight 1.00
  jump b1(v0, 0)
b1(v1, v2): weight 9.90
  v3 = Mul.I32 v1, 3
  v4 = Add.I32 v3, v2
  v5 = Add.I32 v2, 1
  if Lt.I32 v5, 10 then b1(v4, v5) else b2
b2: weight 0.99
  return v4
*/

// Each object is a root only until its last use.
static int RootsWhatIsLive(Cell a, Cell b)
{
    Opaque();
    int first = a.A;
    Opaque();
    return first + b.A;
}
/* shows on RootsWhatIsLive(cell, other)
b0(v0, v1): weight 1.00
  poll  ; roots v0, v1
  v2 = call Cases.Opaque() ()  ; roots v0, v1
  raise NullReference if Eq.I64 v0, 0
  v3 = load I32 field [v0+16]
  v4 = call Cases.Opaque() ()  ; roots v1
  raise NullReference if Eq.I64 v1, 0
  v5 = load I32 field [v1+16]
  v6 = Add.I32 v3, v5
  return v6
*/

// Nothing else points into the array.
static void RootsAnInteriorPointer(int[] array, int i)
{
    ref int element = ref array[i];
    Opaque();
    element = 1;
}
/* shows on RootsAnInteriorPointer(numbers, 1)
b0(v0, v1): weight 1.00
  poll  ; roots v0
  raise NullReference if Eq.I64 v0, 0
  v2 = load I32 immutable [v0+8]
  raise IndexOutOfRange if GeU.I32 v1, v2
  v3 = v0 + 4 * v1
  v4 = call Cases.Opaque() ()  ; roots v3
  store I32 element [v3+16], 1
  return
*/

static void RootsWhatOnlyAHandlerNeeds(Cell a)
{
    try { Opaque(); } catch { a.A = 1; }
}
/* shows on RootsWhatOnlyAHandlerNeeds(cell)
b0(v0): weight 0.99
  v1 = load I64 thread.scratch_top
  poll  ; roots v0, v1
  try b1 catch b2
b1: weight 0.99
  v2 = call Cases.Opaque() ()  ; roots v0, v1
  jump b3
b2: weight 0.00
  store I64 thread.exception, 0
  store I64 thread.scratch_top, v1
  raise NullReference if Eq.I64 v0, 0
  store I32 field [v0+16], 1
  jump b3
b3: weight 0.99
  return
*/

static void RootsASelectedObject(Cell a, Cell b, int x)
{
    Cell chosen = (x & 1) == 0 ? a : b;
    Opaque();
    chosen.A = 1;
}
/* shows on RootsASelectedObject(cell, other, i)
b0(v0, v1, v2): weight 0.99
  v3 = And.I32 v2, 1
  v4 = select v0 if Eq.I32 v3, 0 else v1
  poll  ; roots v4
  v5 = call Cases.Opaque() ()  ; roots v4
  raise NullReference if Eq.I64 v4, 0
  store I32 field [v4+16], 1
  return
*/

// A step that is not small and positive gets a limit that no counter is below.
static int StripMinesWithAVariableStep(int n, int step)
{
    int product = 1;
    for (int i = 1; i < n; i += step) product *= i;
    return product;
}
/* shows on StripMinesWithAVariableStep(40, 2)
b0(v0, v1): weight 1.00
  if Gt.I32 v0, 1 then b1(1, 1) else b5(1)
b1(v2, v3): weight 1.00
  v4 = Add.I32 v3, 65536
  v5 = And.I32 v4, -32768
  v6 = select v5 if Lt.I32 v5, v0 else v0
  v7 = Add.I32 v1, -1
  v8 = select v6 if LtU.I32 v7, 32768 else -2147483648
  jump b2(v2, v3)
b2(v9, v10): weight 19.80
  v11 = Mul.I32 v9, v10
  v12 = Add.I32 v10, v1
  if Lt.I32 v12, v8 then b2(v11, v12) else b3
b3: weight 1.00
  if Lt.I32 v12, v0 then b4 else b5(v11)
b4: weight 0.00
  poll
  jump b1(v11, v12)
b5(v13): weight 0.99
  return v13
*/

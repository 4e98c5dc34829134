// Folding and cleanup, which are always on.

static uint ReducesStrength(uint x) => x * 8 + x / 4 + x % 16;
/* shows on ReducesStrength((uint)i)
b0(v0): weight 1.00
  v1 = Shl.I32 v0, 3
  v2 = ShrU.I32 v0, 2
  v3 = Add.I32 v1, v2
  v4 = And.I32 v0, 15
  v5 = Add.I32 v3, v4
  return v5
*/

// A negative number would round the wrong way.
static int KeepsASignedDivision(int x) => x / 4;
/* shows on KeepsASignedDivision(i)
b0(v0): weight 1.00
  v1 = Div.I32 v0, 4
  return v1
*/

// Only a power of two has an exact reciprocal.
static double MultipliesByAReciprocal(double x) => x / 4 + x / 3;
/* shows on MultipliesByAReciprocal(i)
b0(v0): weight 1.00
  v1 = Mul.F64 v0, 0.25
  v2 = Div.F64 v0, 3.0
  v3 = Add.F64 v1, v2
  return v3
*/

static readonly int settled = 7;

static int FoldsAReadonlyStatic(int x) => x + settled;
/* shows on FoldsAReadonlyStatic(i)
b0(v0): weight 1.00
  v1 = Add.I32 v0, 7
  return v1
*/

// The load is dead, but its check is not.
static void KeepsTheCheckOfADeadLoad(Cell a)
{
    int unused = a.A + a.B;
    if (unused > 0) { }
}
/* shows on KeepsTheCheckOfADeadLoad(cell)
b0(v0): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  return
*/

// The handler goes with the only node that could throw.
static int DropsAnIdleHandler(int x)
{
    try { return new Cell { A = x }.A; } catch { return -1; }
}
/* shows on DropsAnIdleHandler(i)
b0(v0): weight 0.99
  return v0
*/

static void ChecksTheTypeOfAStoredElement(object[] array, object value) => array[0] = value;
/* shows on ChecksTheTypeOfAStoredElement(new object[1], cell)
b0(v0, v1): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v2 = load I32 immutable [v0+8]
  raise IndexOutOfRange if LeU.I32 v2, 0
  v3 = v0 + 8 * 0
  check element v0, v1  ; roots v1, v3
  store Ref element [v3+16], v1 with barrier
  return
*/

// Value numbering, with the alias and range analyses that it asks.

static int ComputesOnce(int x, int y) => (x * y + 1) ^ (x * y + 2);
/* fires on ComputesOnce(i, 3)
b0(v0, v1): weight 1.00
  v2 = Mul.I32 v0, v1
  v3 = Add.I32 v2, 1
  v4 = Add.I32 v2, 2
  v5 = Xor.I32 v3, v4
  return v5
*/

// One null check is enough, and the store is to another field.
static int LoadsOnce(Cell a, Cell b)
{
    int first = a.A;
    b.B = 1;
    return first + a.A;
}
/* fires on LoadsOnce(cell, other)
b0(v0, v1): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v2 = load I32 field [v0+16]
  raise NullReference if Eq.I64 v1, 0
  store I32 field [v1+20], 1
  v3 = Add.I32 v2, v2
  return v3
*/

static int ForwardsAStore(Cell a, int x)
{
    a.A = x;
    return a.A;
}
/* fires on ForwardsAStore(cell, i)
b0(v0, v1): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  store I32 field [v0+16], v1
  return v1
*/

static int DropsACountersBoundsCheck(int[] array)
{
    int sum = 0;
    for (int i = 0; i < array.Length; i++) sum += array[i];
    return sum;
}
/* fires on DropsACountersBoundsCheck(numbers)
b0(v0): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v1 = load I32 immutable [v0+8]
  if Gt.I32 v1, 0 then b1(0, 0) else b5(0)
b1(v2, v3): weight 1.00
  v4 = Add.I32 v2, 8192
  v5 = And.I32 v4, -4096
  v6 = select v5 if Lt.I32 v5, v1 else v1
  jump b2(v2, v3)
b2(v7, v8): weight 7.92
  v9 = v0 + 4 * v7
  v10 = load I32 element [v9+16]
  v11 = Add.I32 v8, v10
  v12 = Add.I32 v7, 1
  if Lt.I32 v12, v6 then b2(v12, v11) else b3
b3: weight 1.00
  if Lt.I32 v12, v1 then b4 else b5(v11)
b4: weight 0.00
  poll  ; roots v0
  jump b1(v12, v11)
b5(v13): weight 0.99
  return v13
*/

// The two may be one object.
static int LoadsAgainAfterAStore(Cell a, Cell b)
{
    int first = a.A;
    b.A = 1;
    return first + a.A;
}
/* holds back on LoadsAgainAfterAStore(cell, other)
b0(v0, v1): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v2 = load I32 field [v0+16]
  raise NullReference if Eq.I64 v1, 0
  store I32 field [v1+16], 1
  v3 = load I32 field [v0+16]
  v4 = Add.I32 v2, v3
  return v4
*/

static int LoadsAgainAfterAStoreToAnElement(int[] array, int i, int j)
{
    int first = array[i];
    array[j] = 1;
    return first + array[i];
}
/* holds back on LoadsAgainAfterAStoreToAnElement(numbers, 0, 1)
b0(v0, v1, v2): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v3 = load I32 immutable [v0+8]
  raise IndexOutOfRange if GeU.I32 v1, v3
  v4 = v0 + 4 * v1
  v5 = load I32 element [v4+16]
  raise IndexOutOfRange if GeU.I32 v2, v3
  v6 = v0 + 4 * v2
  store I32 element [v6+16], 1
  v7 = load I32 element [v4+16]
  v8 = Add.I32 v5, v7
  return v8
*/

static int LoadsAgainAfterAStoreThroughAReference(Cell a, ref int anywhere)
{
    int first = a.A;
    anywhere = 1;
    return first + a.A;
}
/* holds back on LoadsAgainAfterAStoreThroughAReference(cell, ref other.A)
b0(v0, v1): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v2 = load I32 field [v0+16]
  raise NullReference if LtU.I64 v1, 65536
  store I32 unknown [v1], 1
  v3 = load I32 field [v0+16]
  v4 = Add.I32 v2, v3
  return v4
*/

static int LoadsAgainAfterACall(Cell a)
{
    int first = a.A;
    Opaque();
    return first + a.A;
}
/* holds back on LoadsAgainAfterACall(cell)
b0(v0): weight 1.00
  poll  ; roots v0
  raise NullReference if Eq.I64 v0, 0
  v1 = load I32 field [v0+16]
  v2 = call Cases.Opaque() ()  ; roots v0
  v3 = load I32 field [v0+16]
  v4 = Add.I32 v1, v3
  return v4
*/

static int LoadsAVolatileTwice(Cell a) => a.Flag + a.Flag;
/* holds back on LoadsAVolatileTwice(cell)
b0(v0): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v1 = load I32 volatile [v0+24]
  v2 = load I32 volatile [v0+24]
  v3 = Add.I32 v1, v2
  return v3
*/

// The call that threw may have changed the field first.
static int LoadsAgainInAHandler(Cell a)
{
    a.A = 1;
    try { Opaque(); } catch { return a.A; }
    return 0;
}
/* holds back on LoadsAgainInAHandler(cell)
b0(v0): weight 0.99
  v1 = load I64 thread.scratch_top
  poll  ; roots v0, v1
  raise NullReference if Eq.I64 v0, 0
  store I32 field [v0+16], 1
  try b1 catch b2
b1: weight 0.99
  v2 = call Cases.Opaque() ()  ; roots v0, v1
  return 0
b2: weight 0.00
  store I64 thread.exception, 0
  store I64 thread.scratch_top, v1
  v3 = load I32 field [v0+16]
  return v3
*/

static int ChecksAnIndexThatMayBeNegative(int[] array, int i) => i < array.Length ? array[i] : 0;
/* holds back on ChecksAnIndexThatMayBeNegative(numbers, 1)
b0(v0, v1): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v2 = load I32 immutable [v0+8]
  if Lt.I32 v1, v2 then b1 else b2
b1: weight 0.99
  raise IndexOutOfRange if GeU.I32 v1, v2
  v3 = v0 + 4 * v1
  v4 = load I32 element [v3+16]
  return v4
b2: weight 0.00
  return 0
*/

static int ChecksAnIndexThatMayBeTheLength(int[] array, int i) => i >= 0 && i <= array.Length ? array[i] : 0;
/* holds back on ChecksAnIndexThatMayBeTheLength(numbers, 1)
b0(v0, v1): weight 1.00
  if Lt.I32 v1, 0 then b3 else b1
b1: weight 0.99
  raise NullReference if Eq.I64 v0, 0
  v2 = load I32 immutable [v0+8]
  if Le.I32 v1, v2 then b2 else b3
b2: weight 0.99
  raise IndexOutOfRange if GeU.I32 v1, v2
  v3 = v0 + 4 * v1
  v4 = load I32 element [v3+16]
  return v4
b3: weight 0.00
  return 0
*/

// A step of two can pass the greatest integer.
static int ChecksACounterThatMayOverflow(int[] array)
{
    int sum = 0;
    for (int i = 0; i < array.Length; i += 2) sum += array[i];
    return sum;
}
/* holds back on ChecksACounterThatMayOverflow(numbers)
b0(v0): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v1 = load I32 immutable [v0+8]
  if Gt.I32 v1, 0 then b1(0, 0) else b2(0)
b1(v2, v3): weight 3.96
  poll  ; roots v0
  raise IndexOutOfRange if GeU.I32 v2, v1
  v4 = v0 + 4 * v2
  v5 = load I32 element [v4+16]
  v6 = Add.I32 v3, v5
  v7 = Add.I32 v2, 2
  if Lt.I32 v7, v1 then b1(v7, v6) else b2(v6)
b2(v8): weight 0.99
  return v8
*/

// The first check is on only one of the paths.
static int ChecksForNullAgain(Cell a, int x)
{
    if (x > 50) a.B = x;
    return a.A;
}
/* holds back on ChecksForNullAgain(cell, i)
b0(v0, v1): weight 1.00
  if Le.I32 v1, 50 then b2 else b1
b1: weight 0.48
  raise NullReference if Eq.I64 v0, 0
  store I32 field [v0+20], v1
  jump b2
b2: weight 0.99
  raise NullReference if Eq.I64 v0, 0
  v2 = load I32 field [v0+16]
  return v2
*/

// The counter cannot leave the range of a short, so it is neither narrowed nor checked.
static int KnowsANarrowCounter(int[] a)
{
    int product = a[12];
    for (short i = 0; i < 12; i++) product *= a[i];
    return product;
}
/* fires on KnowsANarrowCounter(new int[13])
b0(v0): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v1 = load I32 immutable [v0+8]
  raise IndexOutOfRange if LeU.I32 v1, 12
  v2 = v0 + 4 * 12
  v3 = load I32 element [v2+16]
  jump b1(0, v3)
b1(v4, v5): weight 11.88
  v6 = v0 + 4 * v4
  v7 = load I32 element [v6+16]
  v8 = Mul.I32 v5, v7
  v9 = Add.I32 v4, 1
  if Lt.I32 v9, 12 then b1(v9, v8) else b2
b2: weight 0.99
  return v8
*/

static int KnowsACounterThatFalls(int[] a)
{
    int product = 1;
    for (int i = a.Length - 1; i >= 0; i -= 2) product *= a[i];
    return product;
}
/* fires on KnowsACounterThatFalls(numbers)
b0(v0): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v1 = load I32 immutable [v0+8]
  v2 = Add.I32 v1, -1
  if Ge.I32 v2, 0 then b1(v2, 1) else b2(1)
b1(v3, v4): weight 3.96
  poll  ; roots v0
  v5 = v0 + 4 * v3
  v6 = load I32 element [v5+16]
  v7 = Mul.I32 v4, v6
  v8 = Add.I32 v3, -2
  if Ge.I32 v8, 0 then b1(v8, v7) else b2(v7)
b2(v9): weight 0.99
  return v9
*/

// Loop-invariant code motion. The loops go round too seldom for peeling or rotation.

static int HoistsArithmetic(int n, int x, int y)
{
    int sum = 0;
    for (int i = 0; i < n; i++) sum ^= x * y + i;
    return sum;
}
/* fires on HoistsArithmetic(1, i, 3)
b0(v0, v1, v2): weight 1.00
  v3 = Mul.I32 v1, v2
  if Gt.I32 v0, 0 then b1(0, 0) else b2(0)
b1(v4, v5): weight 0.99
  poll
  v6 = Add.I32 v3, v4
  v7 = Xor.I32 v5, v6
  v8 = Add.I32 v4, 1
  if Lt.I32 v8, v0 then b1(v8, v7) else b2(v7)
b2(v9): weight 0.99
  return v9
*/

static int HoistsALoad(int n, Cell a)
{
    int sum = a.B;
    a.Flag = 0;
    for (int i = 0; i < n; i++) sum += a.A;
    return sum;
}
/* fires on HoistsALoad(1, cell)
b0(v0, v1): weight 1.00
  raise NullReference if Eq.I64 v1, 0
  v2 = load I32 field [v1+20]
  store I32 volatile [v1+24], 0
  v3 = load I32 field [v1+16]
  if Gt.I32 v0, 0 then b1(v2, 0) else b2(v2)
b1(v4, v5): weight 0.99
  poll
  v6 = Add.I32 v4, v3
  v7 = Add.I32 v5, 1
  if Lt.I32 v7, v0 then b1(v6, v7) else b2(v6)
b2(v8): weight 0.99
  return v8
*/

static int KeepsALoadThatAStoreMayChange(int n, Cell a, Cell b)
{
    int sum = a.B + b.B;
    for (int i = 0; i < n; i++)
    {
        sum += a.A;
        b.A = i;
    }
    return sum;
}
/* holds back on KeepsALoadThatAStoreMayChange(1, cell, other)
b0(v0, v1, v2): weight 1.00
  raise NullReference if Eq.I64 v1, 0
  v3 = load I32 field [v1+20]
  raise NullReference if Eq.I64 v2, 0
  v4 = load I32 field [v2+20]
  v5 = Add.I32 v3, v4
  if Gt.I32 v0, 0 then b1(v5, 0) else b2(v5)
b1(v6, v7): weight 0.99
  poll  ; roots v1, v2
  v8 = load I32 field [v1+16]
  v9 = Add.I32 v6, v8
  store I32 field [v2+16], v7
  v10 = Add.I32 v7, 1
  if Lt.I32 v10, v0 then b1(v9, v10) else b2(v9)
b2(v11): weight 0.99
  return v11
*/

// With no turn of the loop, neither the null nor the zero may be noticed.
static int KeepsWhatMayThrow(int n, Cell a, uint divisor)
{
    int sum = 0;
    for (int i = 0; i < n; i++) sum += a.A + (int)(1000 / divisor);
    return sum;
}
/* holds back on KeepsWhatMayThrow(1, cell, 7)
b0(v0, v1, v2): weight 1.00
  if Gt.I32 v0, 0 then b1(0, 0) else b2(0)
b1(v3, v4): weight 0.99
  poll  ; roots v1
  raise NullReference if Eq.I64 v1, 0
  v5 = load I32 field [v1+16]
  raise DivideByZero if Eq.I32 v2, 0
  v6 = DivU.I32 1000, v2
  v7 = Add.I32 v5, v6
  v8 = Add.I32 v3, v7
  v9 = Add.I32 v4, 1
  if Lt.I32 v9, v0 then b1(v8, v9) else b2(v8)
b2(v10): weight 0.99
  return v10
*/

// The store must happen before the check fails.
static void KeepsACheckBehindAStore(int n, Cell a, Cell b)
{
    a.A = 0;
    do
    {
        a.B = n;
        b.A = n;
    } while (--n > 0);
}
/* holds back on KeepsACheckBehindAStore(2, cell, other)
b0(v0, v1, v2): weight 1.00
  raise NullReference if Eq.I64 v1, 0
  store I32 field [v1+16], 0
  jump b1(v0)
b1(v3): weight 1.98
  poll  ; roots v1, v2
  store I32 field [v1+20], v3
  raise NullReference if Eq.I64 v2, 0
  store I32 field [v2+16], v3
  v4 = Add.I32 v3, -1
  if Gt.I32 v4, 0 then b1(v4) else b2
b2: weight 0.99
  return
*/

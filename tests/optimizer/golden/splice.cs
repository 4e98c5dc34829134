// Splicing copies a leaf's IR into its caller, before the compiler sees it. It differs from inlining in that it is done
// however cold the call is.

static int Mix(int a, int b) => (a * 31 + b) * 17 + (a ^ b) * 5 + (a >> 3) - (b << 2);

static int SplicesOnAColdPath(int x) => x < 0 ? Mix(x, x + 1) : 0;
/* fires on SplicesOnAColdPath(i)
b0(v0): weight 1.00
  if Lt.I32 v0, 0 then b1 else b2
b1: weight 0.00
  v1 = Add.I32 v0, 1
  v2 = Mul.I32 v0, 31
  v3 = Add.I32 v2, v1
  v4 = Mul.I32 v3, 17
  v5 = Xor.I32 v0, v1
  v6 = Mul.I32 v5, 5
  v7 = Add.I32 v4, v6
  v8 = Shr.I32 v0, 3
  v9 = Add.I32 v7, v8
  v10 = Shl.I32 v1, 2
  v11 = Sub.I32 v9, v10
  return v11
b2: weight 0.99
  return 0
*/

static int MixAndDivide(int a, int b) => (a * 31 + b) * 17 + (a ^ b) * 5 + (a >> 3) - a / b;

// The callee may throw, and a stack trace must then show it.
static int KeepsACallThatMayThrow(int x) => x < 0 ? MixAndDivide(x, x + 1) : 0;
/* holds back on KeepsACallThatMayThrow(i)
b0(v0): weight 1.00
  poll
  if Lt.I32 v0, 0 then b1 else b2
b1: weight 0.00
  count a miss
  v1 = Add.I32 v0, 1
  v2 = seldom call Cases.MixAndDivide(System.Int32, System.Int32) (v0, v1)
  v3 = result 0 of v2
  return v3
b2: weight 0.99
  return 0
*/

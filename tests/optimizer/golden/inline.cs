// Inlining.

static int Clamp(int x, int most)
{
    if (most < 0) Opaque();
    return x > most ? most : x;
}

// The constant argument decides the callee's first test.
static int InlinesAHotCall(int x) => Clamp(x, 1000) + 1;
/* fires on InlinesAHotCall(i)
b0(v0): weight 1.00
  if Gt.I32 v0, 1000 then b1(1000) else b1(v0)
b1(v1): weight 1.00
  v2 = Add.I32 v1, 1
  return v2
*/

static void KeepsACallThatAsksToStay() => Opaque();
/* holds back on KeepsACallThatAsksToStay()
b0: weight 1.00
  poll
  v0 = call Cases.Opaque() ()
  return
*/

static int Ratio(int x, int y) => (x * 31 + y) * 17 / ((x ^ y) * 5 + (x >> 3) - (y << 2));

static int KeepsAColdCall(int x) => x < 0 ? Ratio(x, x + 5) : 0;
/* holds back on KeepsAColdCall(i)
b0(v0): weight 1.00
  poll
  if Lt.I32 v0, 0 then b1 else b2
b1: weight 0.00
  count a miss
  v1 = Add.I32 v0, 5
  v2 = seldom call Cases.Ratio(System.Int32, System.Int32) (v0, v1)
  v3 = result 0 of v2
  return v3
b2: weight 0.99
  return 0
*/

static int Filtered(int x)
{
    try { return 100 / x; } catch (Exception) when (x == 0) { return 0; }
}

// A filter runs in the interpreter, on its own method's frame.
static int KeepsACallWithAFilter(int x) => Filtered(x);
/* holds back on KeepsACallWithAFilter(i + 1)
b0(v0): weight 1.00
  poll
  v1 = call Cases.Filtered(System.Int32) (v0)
  v2 = result 0 of v1
  return v2
*/

static int Stir(int rounds, int x)
{
    if (rounds == 0) return x + 1;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3; x = x * x + 1 ^ x >> 3;
    return x;
}

// Little of the callee is left once its constant argument has been folded.
static int InlinesWhatFoldsToLittle(int x) => Stir(0, x) * 2;
/* fires on InlinesWhatFoldsToLittle(i)
b0(v0): weight 1.00
  v1 = Add.I32 v0, 1
  v2 = Shl.I32 v1, 1
  return v2
*/

static int KeepsACallThatStaysLarge(int rounds, int x) => Stir(rounds, x) * 2;
/* holds back on KeepsACallThatStaysLarge(0, i)
b0(v0, v1): weight 1.00
  poll
  v2 = call Cases.Stir(System.Int32, System.Int32) (v0, v1)
  v3 = result 0 of v2
  v4 = Shl.I32 v3, 1
  return v4
*/

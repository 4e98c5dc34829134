// If-conversion.

static int SelectsWhenBothWaysAreTaken(int x, int y)
{
    if ((x & 1) == 0) y += 3;
    return y * x;
}
/* fires on SelectsWhenBothWaysAreTaken(i, 5)
b0(v0, v1): weight 0.99
  v2 = And.I32 v0, 1
  v3 = Add.I32 v1, 3
  v4 = select v1 if Ne.I32 v2, 0 else v3
  v5 = Mul.I32 v4, v0
  return v5
*/

static int KeepsAPredictableBranch(int x, int y)
{
    if (x > 95) y += 3;
    return y * x;
}
/* holds back on KeepsAPredictableBranch(i, 5)
b0(v0, v1): weight 1.00
  if Le.I32 v0, 95 then b2(v1) else b1
b1: weight 0.03
  v2 = Add.I32 v1, 3
  jump b2(v2)
b2(v3): weight 0.99
  v4 = Mul.I32 v3, v0
  return v4
*/

// The branch is what makes the load safe.
static int KeepsABranchAroundALoad(Cell a, int y)
{
    if (a != null) y = a.A;
    return y * 3;
}
/* holds back on KeepsABranchAroundALoad(i % 2 == 0 ? cell : null, 5)
b0(v0, v1): weight 1.00
  if Eq.I64 v0, 0 then b2(v1) else b1
b1: weight 0.50
  v2 = load I32 field [v0+16]
  jump b2(v2)
b2(v3): weight 0.99
  v4 = Mul.I32 v3, 3
  return v4
*/

// Writes out the turns of short loops.

static int SumsTheNeighbours(int[] row, int at)
{
    int sum = 0;
    for (int step = -1; step <= 1; step++)
        if (step != 0) sum += row[at + step];
    return sum;
}
/* fires on SumsTheNeighbours(new int[4], 1)
b0(v0, v1): weight 0.66
  v2 = Add.I32 v1, -1
  raise NullReference if Eq.I64 v0, 0
  v3 = load I32 immutable [v0+8]
  raise IndexOutOfRange if GeU.I32 v2, v3
  v4 = v0 + 4 * v2
  v5 = load I32 element [v4+16]
  v6 = Add.I32 v1, 1
  raise IndexOutOfRange if GeU.I32 v6, v3
  v7 = v0 + 4 * v6
  v8 = load I32 element [v7+16]
  v9 = Add.I32 v5, v8
  return v9
*/

static int TakesANestFromWithin(int x)
{
    for (int i = 0; i < 3; i++)
        for (int j = 4; j > 0; j -= 2) x = x * j + i;
    return x;
}
/* fires on TakesANestFromWithin(i)
b0(v0): weight 0.99
  v1 = Shl.I32 v0, 2
  v2 = Shl.I32 v1, 1
  v3 = Shl.I32 v2, 2
  v4 = Add.I32 v3, 1
  v5 = Shl.I32 v4, 1
  v6 = Add.I32 v5, 1
  v7 = Shl.I32 v6, 2
  v8 = Add.I32 v7, 2
  v9 = Shl.I32 v8, 1
  v10 = Add.I32 v9, 2
  return v10
*/

static int LeavesManyTurns(int x)
{
    for (int i = 0; i < 10; i++) x = x * 3 + i;
    return x;
}
/* holds back on LeavesManyTurns(i)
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

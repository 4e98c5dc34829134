// Loop peeling.

// The null check is made only in the copy.
static int PeelsForAnInvariantCheck(int n, Cell a)
{
    int sum = 0;
    for (int i = 0; i < n; i++) sum += a.A;
    return sum;
}
/* fires on PeelsForAnInvariantCheck(8, cell)
b0(v0, v1): weight 1.00
  if Gt.I32 v0, 0 then b1 else b6(0)
b1: weight 0.89
  raise NullReference if Eq.I64 v1, 0
  v2 = load I32 field [v1+16]
  if Lt.I32 1, v0 then b2(v2, 1) else b6(v2)
b2(v3, v4): weight 0.89
  v5 = Add.I32 v4, 8192
  v6 = And.I32 v5, -4096
  v7 = select v6 if Lt.I32 v6, v0 else v0
  jump b3(v3, v4)
b3(v8, v9): weight 7.92
  v10 = Add.I32 v8, v2
  v11 = Add.I32 v9, 1
  if Lt.I32 v11, v7 then b3(v10, v11) else b4
b4: weight 0.89
  if Lt.I32 v11, v0 then b5 else b6(v10)
b5: weight 0.00
  poll
  jump b2(v10, v11)
b6(v12): weight 0.99
  return v12
*/

// Beside a call, a check costs nothing.
static void KeepsALoopThatCalls(int n, Cell a)
{
    for (int i = 0; i < n; i++)
    {
        Opaque();
        a.A = i;
    }
}
/* holds back on KeepsALoopThatCalls(8, cell)
b0(v0, v1): weight 1.00
  poll  ; roots v1
  if Lt.I32 0, v0 then b1(0) else b2
b1(v2): weight 7.92
  poll  ; roots v1
  v3 = call Cases.Opaque() ()  ; roots v1
  raise NullReference if Eq.I64 v1, 0
  store I32 field [v1+16], v2
  v4 = Add.I32 v2, 1
  if Lt.I32 v4, v0 then b1(v4) else b2
b2: weight 0.99
  return
*/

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
  if Gt.I32 v0, 1 then b2(v2, 1) else b6(v2)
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
  if Gt.I32 v0, 0 then b1(0) else b2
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

// Neither loop checks for null after the first turn.
static int PeelsAnOuterLoop(int n, Cell a)
{
    int sum = 0;
    for (int i = 0; i < n; i++)
        for (int rest = a.A | 3; rest != 0; rest >>= 1) sum += rest;
    return sum;
}
/* fires on PeelsAnOuterLoop(8, cell)
b0(v0, v1): weight 1.00
  if Gt.I32 v0, 0 then b1 else b10(0)
b1: weight 0.89
  raise NullReference if Eq.I64 v1, 0
  v2 = load I32 field [v1+16]
  v3 = Or.I32 v2, 3
  if Ne.I32 v3, 0 then b2(0, v3) else b3(0)
b2(v4, v5): weight 2.67
  poll
  v6 = Add.I32 v4, v5
  v7 = Shr.I32 v5, 1
  if Ne.I32 v7, 0 then b2(v6, v7) else b3(v6)
b3(v8): weight 0.89
  if Gt.I32 v0, 1 then b4(v8, 1) else b10(v8)
b4(v9, v10): weight 0.89
  v11 = Add.I32 v10, 8192
  v12 = And.I32 v11, -4096
  v13 = select v12 if Lt.I32 v12, v0 else v0
  jump b5(v9, v10)
b5(v14, v15): weight 8.91
  if Ne.I32 v3, 0 then b6(v14, v3) else b7(v14)
b6(v16, v17): weight 23.76
  poll
  v18 = Add.I32 v16, v17
  v19 = Shr.I32 v17, 1
  if Ne.I32 v19, 0 then b6(v18, v19) else b7(v18)
b7(v20): weight 7.92
  v21 = Add.I32 v15, 1
  if Lt.I32 v21, v13 then b5(v20, v21) else b8
b8: weight 0.89
  if Lt.I32 v21, v0 then b9 else b10(v20)
b9: weight 0.00
  poll
  jump b4(v20, v21)
b10(v22): weight 0.99
  return v22
*/

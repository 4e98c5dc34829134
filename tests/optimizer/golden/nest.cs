// Parting loops that share a header.

// The inner loop has no call, so its load is made once for each turn of the outer.
static void PartsARareWayBack(int n, Cell a)
{
    while (true)
    {
        n -= a.A + 1;
        if ((n & 15) != 0) continue;
        if (n <= 0) return;
        Opaque();
    }
}
/* fires on PartsARareWayBack(64, cell)
b0(v0, v1): weight 1.00
  poll  ; roots v1
  jump b1(v0)
b1(v2): weight 3.97
  raise NullReference if Eq.I64 v1, 0
  v3 = load I32 field [v1+16]
  v4 = Add.I32 v3, 1
  jump b2(v2)
b2(v5): weight 63.36
  poll  ; roots v1
  v6 = Sub.I32 v5, v4
  v7 = And.I32 v6, 15
  if Ne.I32 v7, 0 then b2(v6) else b3
b3: weight 3.96
  if Gt.I32 v6, 0 then b4 else b5
b4: weight 2.97
  v8 = call Cases.Opaque() ()  ; roots v1
  jump b1(v6)
b5: weight 0.99
  return
*/

static void KeepsEvenWaysBack(int n, Cell a)
{
    while (true)
    {
        n -= a.A + 1;
        if ((n & 1) != 0) continue;
        if (n <= 0) return;
        Opaque();
    }
}
/* holds back on KeepsEvenWaysBack(64, cell)
b0(v0, v1): weight 1.00
  poll  ; roots v1
  raise NullReference if Eq.I64 v1, 0
  jump b1(v0)
b1(v2): weight 63.36
  poll  ; roots v1
  v3 = load I32 field [v1+16]
  v4 = Add.I32 v3, 1
  v5 = Sub.I32 v2, v4
  v6 = And.I32 v5, 1
  if Ne.I32 v6, 0 then b1(v5) else b2
b2: weight 31.68
  if Gt.I32 v5, 0 then b3 else b4
b3: weight 30.69
  v7 = call Cases.Opaque() ()  ; roots v1
  jump b1(v5)
b4: weight 0.99
  return
*/

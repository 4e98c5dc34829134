// Calls that preserve every register.

static int PreservesRegistersAcrossARareCall(int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
    {
        if (i == 500) Opaque();
        sum += i;
    }
    return sum;
}
/* fires on PreservesRegistersAcrossARareCall(1000)
b0(v0): weight 1.00
  poll
  if Gt.I32 v0, 0 then b1(0, 0) else b4(0)
b1(v1, v2): weight 990.00
  poll
  if Ne.I32 v1, 500 then b3 else b2
b2: weight 0.99
  v3 = rarely call Cases.Opaque() ()
  jump b3
b3: weight 990.00
  v4 = Add.I32 v2, v1
  v5 = Add.I32 v1, 1
  if Lt.I32 v5, v0 then b1(v5, v4) else b4(v4)
b4(v6): weight 0.99
  return v6
*/

// Only x86-64 does this, where the call saves no more than the registers in use.
static int SavesRegistersAroundASeldomCall(int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
    {
        if (i % 8 == 0) Opaque();
        sum += i;
    }
    return sum;
}
/* fires on SavesRegistersAroundASeldomCall(1000)
b0(v0): weight 1.00
  poll
  if Gt.I32 v0, 0 then b1(0, 0) else b4(0)
b1(v1, v2): weight 990.00
  poll
  v3 = And.I32 v1, 7
  if Ne.I32 v3, 0 then b3 else b2
b2: weight 123.75
  v4 = seldom call Cases.Opaque() ()
  jump b3
b3: weight 990.00
  v5 = Add.I32 v2, v1
  v6 = Add.I32 v1, 1
  if Lt.I32 v6, v0 then b1(v6, v5) else b4(v5)
b4(v7): weight 0.99
  return v7
*/

static int MakesAFrequentCallPlainly(int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
    {
        if (i % 2 == 0) Opaque();
        sum += i;
    }
    return sum;
}
/* holds back on MakesAFrequentCallPlainly(1000)
b0(v0): weight 1.00
  poll
  if Gt.I32 v0, 0 then b1(0, 0) else b4(0)
b1(v1, v2): weight 990.00
  poll
  v3 = And.I32 v1, 1
  if Ne.I32 v3, 0 then b3 else b2
b2: weight 495.00
  v4 = call Cases.Opaque() ()
  jump b3
b3: weight 990.00
  v5 = Add.I32 v2, v1
  v6 = Add.I32 v1, 1
  if Lt.I32 v6, v0 then b1(v6, v5) else b4(v5)
b4(v7): weight 0.99
  return v7
*/

// Its handler needs the values in the frame.
static int MakesAProtectedCallPlainly(int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
    {
        try { if (i == 500) Opaque(); } catch { sum = 0; }
        sum += i;
    }
    return sum;
}
/* holds back on MakesAProtectedCallPlainly(1000)
b0(v0): weight 1.00
  v1 = load I64 thread.scratch_top
  poll  ; roots v1
  if Gt.I32 v0, 0 then b1(0, 0) else b6(0)
b1(v2, v3): weight 990.00
  poll  ; roots v1
  if Ne.I32 v2, 500 then b5(v3) else b2
b2: weight 0.99
  try b3 catch b4
b3: weight 0.99
  v4 = call Cases.Opaque() ()  ; roots v1
  jump b5(v3)
b4: weight 0.00
  store I64 thread.exception, 0
  store I64 thread.scratch_top, v1
  jump b5(0)
b5(v5): weight 990.00
  v6 = Add.I32 v5, v2
  v7 = Add.I32 v2, 1
  if Lt.I32 v7, v0 then b1(v7, v6) else b6(v6)
b6(v8): weight 0.99
  return v8
*/

// Tests for the likely cases of a switch.

static int TestsTheLikelyCaseFirst(int x, Cell a)
{
    switch (x)
    {
        case 0: return a.A;
        case 1: return a.B;
        case 2: return 7;
        default: return x;
    }
}
/* fires on TestsTheLikelyCaseFirst(i < 90 ? 1 : i % 3, cell)
b0(v0, v1): weight 1.00
  if Eq.I32 v0, 1 then b1 else b2
b1: weight 0.93
  raise NullReference if Eq.I64 v1, 0
  v2 = load I32 field [v1+20]
  return v2
b2: weight 0.07
  switch v0 to b3, b5, b4, b5
b3: weight 0.03
  raise NullReference if Eq.I64 v1, 0
  v3 = load I32 field [v1+16]
  return v3
b4: weight 0.03
  return 7
b5: weight 0.00
  return v0
*/

static int KeepsAnEvenSwitch(int x, Cell a)
{
    switch (x)
    {
        case 0: return a.A;
        case 1: return a.B;
        case 2: return 7;
        default: return x;
    }
}
/* holds back on KeepsAnEvenSwitch(i % 4, cell)
b0(v0, v1): weight 1.00
  switch v0 to b1, b2, b3, b4
b1: weight 0.25
  raise NullReference if Eq.I64 v1, 0
  v2 = load I32 field [v1+16]
  return v2
b2: weight 0.25
  raise NullReference if Eq.I64 v1, 0
  v3 = load I32 field [v1+20]
  return v3
b3: weight 0.25
  return 7
b4: weight 0.24
  return v0
*/

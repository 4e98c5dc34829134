// Loop rotation.

static int RotatesAHotLoop(Cell a)
{
    int length = 0;
    for (; a != null; a = a.Next) length++;
    return length;
}
/* fires on RotatesAHotLoop(Chain(8))
b0(v0): weight 1.00
  if Ne.I64 v0, 0 then b1(0, v0) else b2(0)
b1(v1, v2): weight 7.92
  poll  ; roots v2
  v3 = Add.I32 v1, 1
  v4 = load Ref field [v2+8]
  if Ne.I64 v4, 0 then b1(v3, v4) else b2(v3)
b2(v5): weight 0.99
  return v5
*/

static Cell Chain(int length) => length == 0 ? null : new Cell { Next = Chain(length - 1) };

static int KeepsALoopThatSeldomRepeats(Cell a)
{
    int length = 0;
    for (; a != null; a = a.Next) length++;
    return length;
}
/* holds back on KeepsALoopThatSeldomRepeats(i % 8 == 0 ? Chain(1) : null)
b0(v0): weight 1.00
  jump b1(v0, 0)
b1(v1, v2): weight 1.12
  poll  ; roots v1
  if Ne.I64 v1, 0 then b2 else b3
b2: weight 0.13
  v3 = Add.I32 v2, 1
  v4 = load Ref field [v1+8]
  jump b1(v4, v3)
b3: weight 0.99
  return v2
*/

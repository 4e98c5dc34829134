// Write-barrier elimination.

static Cell DropsTheBarrierOfANewObject(Cell next) => new Cell { Next = next };
/* fires on DropsTheBarrierOfANewObject(cell)
b0(v0): weight 1.00
  v1 = new Cell  ; roots v0
  store Ref field [v1+8], v0
  return v1
*/

static void KeepsTheBarrierOfAnOldObject(Cell a, Cell next) => a.Next = next;
/* holds back on KeepsTheBarrierOfAnOldObject(other, cell)
b0(v0, v1): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  store Ref field [v0+8], v1 with barrier
  return
*/

static Cell KeepsTheBarrierAfterACall(Cell next)
{
    var made = new Cell();
    Opaque();
    made.Next = next;
    return made;
}
/* holds back on KeepsTheBarrierAfterACall(cell)
b0(v0): weight 1.00
  poll  ; roots v0
  v1 = new Cell  ; roots v0
  v2 = call Cases.Opaque() ()  ; roots v0, v1
  store Ref field [v1+8], v0 with barrier
  return v1
*/

// The second allocation may collect.
static Cell KeepsTheBarrierAfterAnAllocation() => new Cell { Next = new Cell() };
/* holds back on KeepsTheBarrierAfterAnAllocation()
b0: weight 1.00
  v0 = new Cell
  v1 = new Cell  ; roots v0
  store Ref field [v0+8], v1 with barrier
  return v0
*/

// So may the loop's poll.
static Cell KeepsTheBarrierAfterALoop(Cell last)
{
    var made = new Cell();
    while (last.Next != null) last = last.Next;
    made.Next = last;
    return made;
}
/* holds back on KeepsTheBarrierAfterALoop(cell)
b0(v0): weight 0.99
  v1 = new Cell  ; roots v0
  jump b1(v0)
b1(v2): weight 0.99
  poll  ; roots v1, v2
  raise NullReference if Eq.I64 v2, 0
  v3 = load Ref field [v2+8]
  if Ne.I64 v3, 0 then b2 else b3
b2: weight 0.00
  count a miss
  jump b1(v3)
b3: weight 0.99
  store Ref field [v1+8], v2 with barrier
  return v1
*/

// Scalar replacement.

static int ReplacesAStruct(int x)
{
    Pair pair = default;
    if (x > 1000) pair.X = x;
    pair.Y = 2;
    return pair.X + pair.Y;
}
/* fires on ReplacesAStruct(i)
b0(v0): weight 1.00
  if Le.I32 v0, 1000 then b1(0) else b1(v0)
b1(v1): weight 0.99
  v2 = Add.I32 v1, 2
  return v2
*/

// A field that is never stored to is zero.
static int ReplacesAnObject(int x)
{
    var local = new Cell { A = x };
    return local.A + local.B;
}
/* fires on ReplacesAnObject(i)
b0(v0): weight 1.00
  return v0
*/

static int KeepsAnObjectThatIsPassed(int x)
{
    var local = new Cell { A = x };
    Use(local);
    return local.A;
}
/* holds back on KeepsAnObjectThatIsPassed(i)
b0(v0): weight 1.00
  poll
  v1 = new Cell
  store I32 field [v1+16], v0
  v2 = call Cases.Use(System.Object) (v1)  ; roots v1
  v3 = load I32 field [v1+16]
  return v3
*/

static void KeepsAnObjectThatIsStored(Cell into, int x) => into.Next = new Cell { A = x };
/* holds back on KeepsAnObjectThatIsStored(other, i)
b0(v0, v1): weight 1.00
  v2 = new Cell  ; roots v0
  store I32 field [v2+16], v1
  raise NullReference if Eq.I64 v0, 0
  store Ref field [v0+8], v2 with barrier
  return
*/

static Cell KeepsAnObjectThatIsReturned(int x) => new Cell { A = x };
/* holds back on KeepsAnObjectThatIsReturned(i)
b0(v0): weight 1.00
  v1 = new Cell
  store I32 field [v1+16], v0
  return v1
*/

class Finalized
{
    public int A;
    ~Finalized() => kept = null;
}

// Its finaliser may read the field.
static int KeepsAnObjectWithAFinalizer(int x) => new Finalized { A = x }.A;
/* holds back on KeepsAnObjectWithAFinalizer(i)
b0(v0): weight 1.00
  v1 = new Cases+Finalized
  store I32 field [v1+8], v0
  return v0
*/

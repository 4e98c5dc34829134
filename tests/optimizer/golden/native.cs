// Calls C with its arguments in registers.

[System.Runtime.InteropServices.DllImport("libc")] static extern Quotient div(int dividend, int divisor);
[System.Runtime.InteropServices.DllImport("libc")] static extern int atoi(string text);
[System.Runtime.InteropServices.DllImport("libc")] static extern bool memcmp(int[] left, ref int right, nint size);
record struct Quotient(int Whole, int Rest);

static int TakesAStructFromItsWord(int x) => div(x, 7).Rest;
/* fires on TakesAStructFromItsWord(i)
b0(v0): weight 1.00
  v1 = load I64 unknown [method Cases.div(System.Int32, System.Int32)+16]
  poll  ; roots v1
  if Eq.I64 v1, 0 then b1 else b2
b1: weight 0.00
  v2 = ToI64.I32 v0
  store I64 slot [&s0], v2
  store I64 slot [&s0+8], 7
  v3 = helper CallNative (method Cases.div(System.Int32, System.Int32), &s0)
  v4 = load I32 slot [&s0+4]
  jump b3(v4)
b2: weight 1.00
  store I64 thread.c_function, v1
  v5 = load I64 thread.c_stub
  v6 = call *v5 (v0, 7)
  v7 = result 0 of v6
  v8 = ShrU.I64 v7, 32
  v9 = ToI32.I64 v8
  jump b3(v9)
b3(v10): weight 1.00
  return v10
*/

static bool KeepsWhatCIsGivenAlive(int[] items, Cell a) => memcmp(items, ref a.A, 4);
/* fires on KeepsWhatCIsGivenAlive([i], cell)
b0(v0, v1): weight 1.00
  poll  ; roots v0, v1
  raise NullReference if Eq.I64 v1, 0
  v2 = address inside [v1+16]
  v3 = load I64 unknown [method Cases.memcmp(System.Int32[], System.Int32&, System.IntPtr)+16]
  if Eq.I64 v3, 0 then b1 else b2
b1: weight 0.00
  store Ref slot [&s0], v0
  store ByRef slot [&s0+8], v2
  store I64 slot [&s0+16], 4
  v4 = helper CallNative (method Cases.memcmp(System.Int32[], System.Int32&, System.IntPtr), &s0)
  v5 = load U8 slot [&s0]
  jump b5(v5)
b2: weight 1.00
  if Eq.I64 v0, 0 then b4(v0) else b3
b3: weight 0.99
  v6 = address unknown [v0+16]
  jump b4(v6)
b4(v7): weight 1.00
  store I64 thread.c_function, v3
  v8 = load I64 thread.c_stub
  v9 = call *v8 (v7, v2, 4)  ; roots v0, v2
  v10 = result 0 of v9
  keep alive v0
  keep alive v2
  v11 = Ne.I32 v10, 0
  jump b5(v11)
b5(v12): weight 1.00
  return v12
*/

static int LeavesTextToTheRuntime(string text) => atoi(text);
/* holds back on LeavesTextToTheRuntime("42")
b0(v0): weight 1.00
  store Ref slot [&s0], v0
  v1 = helper CallNative (method Cases.atoi(System.String), &s0)
  v2 = load I32 slot [&s0]
  return v2
*/

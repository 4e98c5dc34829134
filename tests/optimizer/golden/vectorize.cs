// Vectorising loops. The original loop stays, for the last turns.

static void MapsBytesAsBytes(byte[] a)
{
    for (int i = 0; i < a.Length; i++) a[i] = (byte)(a[i] + 3);
}
/* fires on MapsBytesAsBytes(bytes)
b0(v0): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v1 = load I32 immutable [v0+8]
  v2 = ToI64.I32 v1
  v3 = Add.I64 v2, -1
  v4 = Add.I64 v3, -15
  if Ge.I64 v4, 0 then b1 else b3(0)
b1: weight 1.00
  v5 = ToI32.I64 v4
  jump b2(0)
b2(v6): weight 4.02
  poll  ; roots v0
  v7 = v0 + 1 * v6
  v8 = load V128 element [v7+16]
  v9 = Add.I8x16 v8, 0x03030303030303030303030303030303
  store V128 element [v7+16], v9
  v10 = Add.I32 v6, 16
  if Le.I32 v10, v5 then b2(v10) else b3(v10)
b3(v11): weight 4.00
  poll  ; roots v0
  if Lt.I32 v11, v1 then b4 else b5
b4: weight 3.94
  v12 = v0 + 1 * v11
  v13 = load U8 element [v12+16]
  v14 = Add.I32 v13, 3
  v15 = ToU8.I32 v14
  store I8 element [v12+16], v15
  v16 = Add.I32 v11, 1
  jump b3(v16)
b5: weight 0.99
  return
*/

static int SumsLaneByLane(int[] a)
{
    int sum = 0;
    foreach (int x in a) sum += x;
    return sum;
}
/* fires on SumsLaneByLane(many)
b0(v0): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v1 = load I32 immutable [v0+8]
  v2 = ToI64.I32 v1
  v3 = Add.I64 v2, -1
  v4 = Add.I64 v3, -3
  if Ge.I64 v4, 0 then b1 else b7(0, 0)
b1: weight 1.00
  v5 = ToI32.I64 v4
  jump b2(0x00000000000000000000000000000000, 0)
b2(v6, v7): weight 1.00
  v8 = Add.I32 v7, 32768
  v9 = And.I32 v8, -16384
  v10 = select v9 if Lt.I32 v9, v5 else v5
  jump b3(v6, v7)
b3(v11, v12): weight 10.15
  v13 = v0 + 4 * v12
  v14 = load V128 element [v13+16]
  v15 = Add.I32x4 v11, v14
  v16 = Add.I32 v12, 4
  if Le.I32 v16, v10 then b3(v15, v16) else b4
b4: weight 1.00
  if Le.I32 v16, v5 then b5 else b6
b5: weight 0.00
  poll  ; roots v0
  jump b2(v15, v16)
b6: weight 1.00
  v17 = Permute.I32x4 v15, v15, 0x0b0a09080f0e0d0c0302010007060504
  v18 = Add.I32x4 v15, v17
  v19 = Permute.I32x4 v18, v18, 0x07060504030201000f0e0d0c0b0a0908
  v20 = Add.I32x4 v18, v19
  v21 = Extract.I32x4 v20, 0
  jump b7(v21, v16)
b7(v22, v23): weight 1.12
  if Lt.I32 v23, v1 then b8(v23, v22) else b9(v22)
b8(v24, v25): weight 3.90
  poll  ; roots v0
  v26 = v0 + 4 * v24
  v27 = load I32 element [v26+16]
  v28 = Add.I32 v25, v27
  v29 = Add.I32 v24, 1
  if Lt.I32 v29, v1 then b8(v29, v28) else b9(v28)
b9(v30): weight 0.99
  return v30
*/

// A batch that holds a match is left to the original.
static int SearchesABatchAtATime(int[] a, int wanted)
{
    for (int i = 0; i < a.Length; i++) if (a[i] == wanted) return i;
    return -1;
}
/* fires on SearchesABatchAtATime(many, 5)
b0(v0, v1): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v2 = load I32 immutable [v0+8]
  v3 = ToI64.I32 v2
  v4 = Add.I64 v3, -1
  v5 = Add.I64 v4, -3
  if Ge.I64 v5, 0 then b1 else b7(0)
b1: weight 1.00
  v6 = Splat.I32x4 v1
  v7 = ToI32.I64 v5
  jump b2(0)
b2(v8): weight 1.00
  v9 = Add.I32 v8, 32768
  v10 = And.I32 v9, -16384
  v11 = select v10 if Lt.I32 v10, v7 else v7
  jump b3(v8)
b3(v12): weight 10.15
  v13 = v0 + 4 * v12
  v14 = load V128 element [v13+16]
  v15 = Eq.I32x4 v14, v6
  v16 = SignBits.U8x16 v15
  if Ne.I32 v16, 0 then b7(v12) else b4
b4: weight 10.15
  v17 = Add.I32 v12, 4
  if Le.I32 v17, v11 then b3(v17) else b5
b5: weight 1.00
  if Le.I32 v17, v7 then b6 else b7(v17)
b6: weight 0.00
  poll  ; roots v0
  jump b2(v17)
b7(v18): weight 4.00
  poll  ; roots v0
  if Lt.I32 v18, v2 then b8 else b11
b8: weight 3.90
  v19 = v0 + 4 * v18
  v20 = load I32 element [v19+16]
  if Ne.I32 v20, v1 then b9 else b10
b9: weight 3.90
  v21 = Add.I32 v18, 1
  jump b7(v21)
b10: weight 0.00
  return v18
b11: weight 0.99
  return -1
*/

// Another order would round differently.
static float KeepsASumOfFloats(float[] a)
{
    float sum = 0;
    foreach (float x in a) sum += x;
    return sum;
}
/* holds back on KeepsASumOfFloats(floats)
b0(v0): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v1 = load I32 immutable [v0+8]
  if Gt.I32 v1, 0 then b1(0, 0.0) else b5(0.0)
b1(v2, v3): weight 1.00
  v4 = Add.I32 v2, 8192
  v5 = And.I32 v4, -4096
  v6 = select v5 if Lt.I32 v5, v1 else v1
  jump b2(v2, v3)
b2(v7, v8): weight 39.60
  v9 = v0 + 4 * v7
  v10 = load F32 element [v9+16]
  v11 = Add.F32 v8, v10
  v12 = Add.I32 v7, 1
  if Lt.I32 v12, v6 then b2(v12, v11) else b3
b3: weight 1.00
  if Lt.I32 v12, v1 then b4 else b5(v11)
b4: weight 0.00
  poll  ; roots v0
  jump b1(v12, v11)
b5(v13): weight 0.99
  return v13
*/

static void KeepsTurnsThatDependOnEachOther(int[] a)
{
    for (int i = 1; i < a.Length; i++) a[i] += a[i - 1];
}
/* holds back on KeepsTurnsThatDependOnEachOther(more)
b0(v0): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v1 = load I32 immutable [v0+8]
  if Gt.I32 v1, 1 then b1(1) else b5
b1(v2): weight 1.00
  v3 = Add.I32 v2, 8192
  v4 = And.I32 v3, -4096
  v5 = select v4 if Lt.I32 v4, v1 else v1
  jump b2(v2)
b2(v6): weight 38.61
  v7 = v0 + 4 * v6
  v8 = load I32 element [v7+16]
  v9 = Add.I32 v6, -1
  v10 = v0 + 4 * v9
  v11 = load I32 element [v10+16]
  v12 = Add.I32 v8, v11
  store I32 element [v7+16], v12
  v13 = Add.I32 v6, 1
  if Lt.I32 v13, v5 then b2(v13) else b3
b3: weight 1.00
  if Lt.I32 v13, v1 then b4 else b5
b4: weight 0.00
  poll  ; roots v0
  jump b1(v13)
b5: weight 0.99
  return
*/

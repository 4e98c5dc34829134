// Loop versioning.

// Only the cold copy checks the index.
static int ChecksBothEndsOnce(int[] a, int from, int to)
{
    int product = 1;
    for (int i = from; i < to; i++) product *= a[i];
    return product;
}
/* fires on ChecksBothEndsOnce(many, 2, 30)
b0(v0, v1, v2): weight 1.00
  if Lt.I32 v1, v2 then b1 else b10(1)
b1: weight 0.97
  raise NullReference if Eq.I64 v0, 0
  v3 = load I32 immutable [v0+8]
  raise IndexOutOfRange if GeU.I32 v1, v3
  v4 = v0 + 4 * v1
  v5 = load I32 element [v4+16]
  v6 = Add.I32 v1, 1
  v7 = ToI64.I32 v6
  v8 = ToI64.I32 v2
  v9 = Add.I64 v8, -1
  v10 = ToU64.I32 v3
  if LtU.I64 v7, v10 then b2 else b8(v5, v6)
b2: weight 0.97
  if LtU.I64 v9, v10 then b3 else b8(v5, v6)
b3: weight 0.97
  if Lt.I32 v6, v2 then b4(v6, v5) else b10(v5)
b4(v11, v12): weight 0.97
  v13 = Add.I32 v11, 8192
  v14 = And.I32 v13, -4096
  v15 = select v14 if Lt.I32 v14, v2 else v2
  jump b5(v11, v12)
b5(v16, v17): weight 27.72
  v18 = v0 + 4 * v16
  v19 = load I32 element [v18+16]
  v20 = Mul.I32 v17, v19
  v21 = Add.I32 v16, 1
  if Lt.I32 v21, v15 then b5(v21, v20) else b6
b6: weight 0.97
  if Lt.I32 v21, v2 then b7 else b10(v20)
b7: weight 0.00
  poll  ; roots v0
  jump b4(v21, v20)
b8(v22, v23): weight 0.00
  poll  ; roots v0
  if Lt.I32 v23, v2 then b9 else b10(v22)
b9: weight 0.00
  raise IndexOutOfRange if GeU.I32 v23, v3
  v24 = v0 + 4 * v23
  v25 = load I32 element [v24+16]
  v26 = Mul.I32 v22, v25
  v27 = Add.I32 v23, 1
  jump b8(v26, v27)
b10(v28): weight 0.99
  return v28
*/

static int KeepsAShortLoop(int[] a, int from, int to)
{
    int product = 1;
    for (int i = from; i < to; i++) product *= a[i];
    return product;
}
/* holds back on KeepsAShortLoop(many, 2, 5)
b0(v0, v1, v2): weight 1.00
  if Lt.I32 v1, v2 then b1 else b3(1)
b1: weight 0.75
  raise NullReference if Eq.I64 v0, 0
  v3 = load I32 immutable [v0+8]
  raise IndexOutOfRange if GeU.I32 v1, v3
  v4 = v0 + 4 * v1
  v5 = load I32 element [v4+16]
  v6 = Add.I32 v1, 1
  if Lt.I32 v6, v2 then b2(v6, v5) else b3(v5)
b2(v7, v8): weight 2.97
  poll  ; roots v0
  raise IndexOutOfRange if GeU.I32 v7, v3
  v9 = v0 + 4 * v7
  v10 = load I32 element [v9+16]
  v11 = Mul.I32 v8, v10
  v12 = Add.I32 v7, 1
  if Lt.I32 v12, v2 then b2(v12, v11) else b3(v11)
b3(v13): weight 0.99
  return v13
*/

static int KeepsAnIndexFromMemory(int[] a)
{
    int product = 1;
    for (int i = 0; i < a.Length; i++) product *= a[a[i]];
    return product;
}
/* holds back on KeepsAnIndexFromMemory(many)
b0(v0): weight 1.00
  raise NullReference if Eq.I64 v0, 0
  v1 = load I32 immutable [v0+8]
  if Gt.I32 v1, 0 then b1(0, 1) else b5(1)
b1(v2, v3): weight 1.00
  v4 = Add.I32 v2, 8192
  v5 = And.I32 v4, -4096
  v6 = select v5 if Lt.I32 v5, v1 else v1
  jump b2(v2, v3)
b2(v7, v8): weight 39.60
  v9 = v0 + 4 * v7
  v10 = load I32 element [v9+16]
  raise IndexOutOfRange if GeU.I32 v10, v1
  v11 = v0 + 4 * v10
  v12 = load I32 element [v11+16]
  v13 = Mul.I32 v8, v12
  v14 = Add.I32 v7, 1
  if Lt.I32 v14, v6 then b2(v14, v13) else b3
b3: weight 1.00
  if Lt.I32 v14, v1 then b4 else b5(v13)
b4: weight 0.00
  poll  ; roots v0
  jump b1(v14, v13)
b5(v15): weight 0.99
  return v15
*/

static int VersionsAnOuterLoop(int[] a, int[] b)
{
    int sum = b.Length;
    for (int i = 0; i < a.Length; i++)
        for (int rest = b[i] | 3; rest != 0; rest >>= 1) sum += rest;
    return sum;
}
/* fires on VersionsAnOuterLoop(many, more)
b0(v0, v1): weight 1.00
  raise NullReference if Eq.I64 v1, 0
  v2 = load I32 immutable [v1+8]
  raise NullReference if Eq.I64 v0, 0
  v3 = load I32 immutable [v0+8]
  v4 = ToI64.I32 v3
  v5 = Add.I64 v4, -1
  v6 = ToU64.I32 v2
  if GtU.I64 v6, 0 then b1 else b9(v2, 0)
b1: weight 1.00
  if LtU.I64 v5, v6 then b2 else b9(v2, 0)
b2: weight 1.00
  if Gt.I32 v3, 0 then b3(0, v2) else b14(v2)
b3(v7, v8): weight 1.00
  v9 = Add.I32 v7, 8192
  v10 = And.I32 v9, -4096
  v11 = select v10 if Lt.I32 v10, v3 else v3
  jump b4(v7, v8)
b4(v12, v13): weight 39.60
  v14 = v1 + 4 * v12
  v15 = load I32 element [v14+16]
  v16 = Or.I32 v15, 3
  if Ne.I32 v16, 0 then b5(v13, v16) else b6(v13)
b5(v17, v18): weight 79.20
  poll  ; roots v1
  v19 = Add.I32 v17, v18
  v20 = Shr.I32 v18, 1
  if Ne.I32 v20, 0 then b5(v19, v20) else b6(v19)
b6(v21): weight 39.60
  v22 = Add.I32 v12, 1
  if Lt.I32 v22, v11 then b4(v22, v21) else b7
b7: weight 1.00
  if Lt.I32 v22, v3 then b8 else b14(v21)
b8: weight 0.00
  poll  ; roots v1
  jump b3(v22, v21)
b9(v23, v24): weight 0.00
  if Lt.I32 v24, v3 then b10 else b14(v23)
b10: weight 0.00
  raise IndexOutOfRange if GeU.I32 v24, v2
  v25 = v1 + 4 * v24
  v26 = load I32 element [v25+16]
  v27 = Or.I32 v26, 3
  jump b11(v23, v27)
b11(v28, v29): weight 0.00
  poll  ; roots v1
  if Ne.I32 v29, 0 then b12 else b13
b12: weight 0.00
  v30 = Add.I32 v28, v29
  v31 = Shr.I32 v29, 1
  jump b11(v30, v31)
b13: weight 0.00
  v32 = Add.I32 v24, 1
  jump b9(v28, v32)
b14(v33): weight 0.99
  return v33
*/

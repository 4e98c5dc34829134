// Which types may cross, as which UnmanagedType and in which position, and the exception for each that may not.
// With the argument "all" it tries every UnmanagedType on every type, and otherwise those that the type's row lists.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;
using System.Text;
using Microsoft.Win32.SafeHandles;
using static System.Runtime.InteropServices.UnmanagedType;

const UnmanagedType Plain = 0;
(Type, UnmanagedType[])[] rows =
[
    (typeof(bool), [U1, VariantBool]), (typeof(char), [U2, I4]), (typeof(sbyte), [I2]), (typeof(int), [Error, I8]),
    (typeof(nint), [SysUInt, I8]), (typeof(float), [R8]), (typeof(DayOfWeek), [U1]), (typeof(int*), [SysInt]), (typeof(Converted*), []),
    (typeof(string), [AnsiBStr, LPUTF8Str, VBByRefStr]), (typeof(StringBuilder), [BStr]), (typeof(object), [AsAny, Struct]),
    (typeof(decimal), [Currency, LPStruct]), (typeof(Guid), [LPStruct]), (typeof(DateTime), [R8]), (typeof(DateTimeOffset), []),
    (typeof(Int128), []), (typeof(Wide), []), (typeof(Vector128<int>), []), (typeof(int?), []), (typeof((int, int)), []),
    (typeof(Pair<int>), []), (typeof(Pair<bool>), []), (typeof(Pair<decimal>), []), (typeof(Blittable), [LPStruct]), (typeof(Converted), [Struct]),
    (typeof(Automatic), []), (typeof(Spoilt), []), (typeof(Huge), []), (typeof(Laid), [LPStruct, Struct]), (typeof(Laid<int>), []), (typeof(Endless), []),
    (typeof(Exception), []), (typeof(IDisposable), []), (typeof(Action), [FunctionPtr, Interface]), (typeof(Action<int>), []),
    (typeof(Delegate), []), (typeof(SafeFileHandle), [SysInt]), (typeof(SafeHandle), []), (typeof(Unmakeable), []), (typeof(Critical), []),
    (typeof(HandleRef), []), (typeof(ArrayWithOffset), []), (typeof(RuntimeTypeHandle), []), (typeof(RuntimeMethodHandle), []),
    (typeof(int[]), [LPArray, SafeArray]), (typeof(int[,]), []),
];
var module = AssemblyBuilder.DefineDynamicAssembly(new("Made"), AssemblyBuilderAccess.Run).DefineDynamicModule("Made");
var every = Enum.GetValues<UnmanagedType>().Except([ByValTStr, ByValArray, CustomMarshaler]).ToArray();
// dotnet makes up a size for a struct that holds one of these, or an array of them.
Type[] misjudged = [typeof(int*), typeof(Spoilt), typeof(HandleRef), typeof(ArrayWithOffset), typeof(RuntimeTypeHandle), typeof(RuntimeMethodHandle)];
int count = 0;

Console.WriteLine("value, in and out, ref, in, out, result, result with an HRESULT, element; size as a field and as an element of one");
foreach (var (type, kinds) in rows)
    foreach (var kind in (args is ["all"] ? every : kinds).Prepend(Plain))
    {
        Type reference = type.MakeByRefType(), array = type.MakeArrayType(), none = typeof(void);
        string[] verdicts =
        [
            Import(none, type, 0, As(kind)),
            Import(none, type, ParameterAttributes.In | ParameterAttributes.Out, As(kind)),
            Import(none, reference, 0, As(kind)),
            Import(none, reference, ParameterAttributes.In, As(kind)),
            Import(none, reference, ParameterAttributes.Out, As(kind)),
            Import(type, null, 0, As(kind)),
            Import(type, null, 0, As(kind), preserves: false),
            Import(none, array, 0, Elements(LPArray, kind)),
            .. misjudged.Contains(type) ? [] : new[] { Field(type, As(kind)), Field(array, Elements(ByValArray, kind)) },
        ];
        Console.WriteLine($"{type}{(kind == Plain ? "" : $" as {kind}")}: {string.Join(" ", verdicts)}");
    }

string Import(Type result, Type parameter, ParameterAttributes direction, CustomAttributeBuilder marshalAs, bool preserves = true) => Try(() =>
{
    var owner = module.DefineType($"C{count++}");
    var method = owner.DefinePInvokeMethod("abs", "libc", MethodAttributes.Public | MethodAttributes.Static, CallingConventions.Standard,
        result, parameter == null ? [] : [parameter], CallingConvention.Cdecl, CharSet.Ansi);
    method.SetImplementationFlags(preserves ? MethodImplAttributes.PreserveSig : 0);
    var described = method.DefineParameter(parameter == null ? 0 : 1, direction, null);
    if (marshalAs != null) described.SetCustomAttribute(marshalAs);
    Marshal.Prelink(owner.CreateType().GetMethod("abs"));
    return "ok";
});

string Field(Type type, CustomAttributeBuilder marshalAs) => Try(() =>
{
    var owner = module.DefineType($"S{count++}", TypeAttributes.Sealed | TypeAttributes.SequentialLayout, typeof(ValueType));
    owner.DefineField("First", typeof(byte), FieldAttributes.Public);
    var field = owner.DefineField("Second", type, FieldAttributes.Public);
    if (marshalAs != null) field.SetCustomAttribute(marshalAs);
    return Marshal.SizeOf(owner.CreateType()).ToString();
});

static CustomAttributeBuilder As(UnmanagedType kind, params (string Name, object Value)[] named) => kind == Plain ? null :
    new(typeof(MarshalAsAttribute).GetConstructor([typeof(UnmanagedType)]), [kind],
        named.Select(each => typeof(MarshalAsAttribute).GetField(each.Name)).ToArray(), [.. named.Select(each => each.Value)]);

static CustomAttributeBuilder Elements(UnmanagedType array, UnmanagedType kind) =>
    kind == Plain ? As(array, ("SizeConst", 3)) : As(array, ("SizeConst", 3), ("ArraySubType", kind));

static string Try(Func<string> action)
{
    try { return action(); }
    catch (MarshalDirectiveException) { return "no"; }
    catch (Exception error) { return error.GetType().Name.Replace("Exception", ""); }
}

public struct Blittable { public int A; public short B; }
public struct Converted { public bool A; public string B; }
public struct Wide { public Int128 A; }
public struct Pair<T> { public T A, B; }
public struct Spoilt { public object A; }
[StructLayout(LayoutKind.Auto)] public struct Automatic { public int A; }
[StructLayout(LayoutKind.Sequential, Size = 0xFFF8)] public struct Huge { }
[StructLayout(LayoutKind.Sequential)] public class Laid { public int A; }
[StructLayout(LayoutKind.Sequential)] public class Laid<T> { public T A; }
[StructLayout(LayoutKind.Sequential)] public class Endless { public Endless Next; }
public class Unmakeable(int unused) : SafeHandleMinusOneIsInvalid(true) { protected override bool ReleaseHandle() => true; }
public class Critical : CriticalHandleMinusOneIsInvalid { protected override bool ReleaseHandle() => true; }

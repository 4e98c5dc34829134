// Where the fields of a derived class lie, for each kind of base: in C, and in the object if C is given that itself.
using System;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.InteropServices;
using static System.Reflection.TypeAttributes;

var module = AssemblyBuilder.DefineDynamicAssembly(new("Made"), AssemblyBuilderAccess.Run).DefineDynamicModule("Made");
(string Name, TypeAttributes Layout, int Pack, int Size, Type[] Fields)[] kinds =
[
    ("empty", SequentialLayout, 0, 0, []),
    ("padded", SequentialLayout, 0, 0, [typeof(long), typeof(byte)]),
    ("small", SequentialLayout, 0, 0, [typeof(byte)]),
    ("packed", SequentialLayout, 1, 0, [typeof(byte), typeof(int)]),
    ("sized", SequentialLayout, 0, 13, [typeof(int)]),
    ("converted", SequentialLayout, 0, 0, [typeof(bool), typeof(byte)]),
];
int count = 0;
foreach (var first in kinds)
    foreach (var second in kinds[(first.Fields is [] ? 1 : 0)..])
    {
        Type heir = Make(second, Make(first, typeof(object)));
        var owner = module.DefineType($"C{count++}");
        owner.DefinePInvokeMethod("labs", "libc", MethodAttributes.Public | MethodAttributes.Static, CallingConventions.Standard,
            typeof(nint), [heir], CallingConvention.Cdecl, CharSet.Ansi).SetImplementationFlags(MethodImplAttributes.PreserveSig);
        object made = Activator.CreateInstance(heir);
        var pin = GCHandle.Alloc(made, GCHandleType.Pinned);
        bool isInPlace = owner.CreateType().GetMethod("labs").Invoke(null, [made]).Equals(pin.AddrOfPinnedObject());
        FieldInfo[] own = heir.GetFields(BindingFlags.Public | BindingFlags.Instance | BindingFlags.DeclaredOnly);
        string offsets = string.Join(",", Array.ConvertAll(own, field => Marshal.OffsetOf(heir, field.Name)));
        Console.WriteLine($"{first.Name}, {second.Name}: size {Marshal.SizeOf(heir)}, at [{offsets}], {(isInPlace ? "in place" : "copied")}");
    }
Type union = Make(("", ExplicitLayout, 0, 0, [typeof(int), typeof(byte)]), typeof(object));
Console.WriteLine($"explicit: size {Marshal.SizeOf(union)}");

Type Make((string Name, TypeAttributes Layout, int Pack, int Size, Type[] Fields) kind, Type parent)
{
    var type = module.DefineType($"T{count++}", Public | kind.Layout, parent, (PackingSize)kind.Pack, kind.Size);
    for (int index = 0; index < kind.Fields.Length; index++)
    {
        var field = type.DefineField($"F{count++}", kind.Fields[index], FieldAttributes.Public);
        if (kind.Layout == ExplicitLayout) field.SetOffset(4 * index);
    }
    return type.CreateType();
}

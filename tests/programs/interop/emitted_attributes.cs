// The attributes that stand for metadata of their own have the same effect through SetCustomAttribute as in C#.
using System;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

var module = AssemblyBuilder.DefineDynamicAssembly(new("Made"), AssemblyBuilderAccess.Run).DefineDynamicModule("Made");
int count = 0;

Layout("packed", Make<StructLayoutAttribute>(LayoutKind.Sequential, ("Pack", 2)));
Layout("sized", Make<StructLayoutAttribute>((short)0, ("Size", 64)));
Layout("wide", Make<StructLayoutAttribute>(LayoutKind.Sequential, ("CharSet", CharSet.Unicode)));
Layout("twice", Make<StructLayoutAttribute>(LayoutKind.Auto, ("Pack", 1)), Make<StructLayoutAttribute>(LayoutKind.Sequential, ("Size", 9)));
Layout("automatic", Make<StructLayoutAttribute>(LayoutKind.Auto));
Layout("odd packing", Make<StructLayoutAttribute>(LayoutKind.Sequential, ("Pack", 3)));
Layout("odd kind", Make<StructLayoutAttribute>((LayoutKind)1));
Layout("misplaced", Make<InAttribute>(null));

Field(typeof(bool), UnmanagedType.U1);
Field(typeof(string), UnmanagedType.ByValTStr, ("SizeConst", 300));
Field(typeof(string), UnmanagedType.ByValTStr);
Field(typeof(bool[]), UnmanagedType.ByValArray, ("SizeConst", 5), ("ArraySubType", UnmanagedType.I1));
Field(typeof(long[]), UnmanagedType.ByValArray);
Field(typeof(long[]), UnmanagedType.ByValArray, ("SizeConst", -1));
Field(typeof(long[]), UnmanagedType.ByValArray, ("SizeParamIndex", (short)1));

Show("union", () =>
{
    var type = Struct();
    type.SetCustomAttribute(Make<StructLayoutAttribute>(LayoutKind.Explicit));
    foreach (string name in new[] { "A", "B" })
        type.DefineField(name, typeof(int), FieldAttributes.Public).SetCustomAttribute(Make<FieldOffsetAttribute>(2));
    return Marshal.SizeOf(type.CreateType());
});

Import("abs", typeof(int), typeof(int), -4, Make<DllImportAttribute>("libc"));
Import("Length", typeof(long), typeof(string), "four", Make<DllImportAttribute>("libc", ("EntryPoint", "strlen")));
Import("strlen", typeof(long), typeof(string), "four", Make<DllImportAttribute>("libc", ("CharSet", CharSet.Unicode), ("ExactSpelling", true)));
Import("strlen", typeof(long), typeof(string), "four", Make<DllImportAttribute>("libc"), Make<MarshalAsAttribute>(UnmanagedType.LPWStr));
Import("close", typeof(int), typeof(int), -1,
    Make<DllImportAttribute>("libc", ("SetLastError", true), ("CallingConvention", CallingConvention.Cdecl), ("BestFitMapping", true)));
Import("abs", typeof(int), typeof(int), -4, Make<DllImportAttribute>(""));
Import("strlen", typeof(long), typeof(string), "", Make<DllImportAttribute>("libc"), Make<MarshalAsAttribute>(UnmanagedType.ByValTStr, ("SizeConst", 1)));
Import("strlen", typeof(long), typeof(string), "a", Make<DllImportAttribute>("libc"),
    Make<MarshalAsAttribute>(UnmanagedType.CustomMarshaler, ("MarshalTypeRef", typeof(Padding)), ("MarshalCookie", "...")));

Show("flags", () =>
{
    var type = module.DefineType("Flags", TypeAttributes.Public);
    var method = type.DefineMethod("M", MethodAttributes.Public | MethodAttributes.Static);
    method.GetILGenerator().Emit(OpCodes.Ret);
    method.SetCustomAttribute(Make<PreserveSigAttribute>(null));
    method.SetCustomAttribute(Make<SpecialNameAttribute>(null));
    method.SetCustomAttribute(Make<MethodImplAttribute>(MethodImplOptions.NoInlining));
    method.SetCustomAttribute(Make<MethodImplAttribute>(null));
    MethodInfo made = type.CreateType().GetMethod("M");
    return $"{made.Attributes}; {made.MethodImplementationFlags}; {made.GetCustomAttributesData().Count}";
});

TypeBuilder Struct() =>
    module.DefineType($"S{count++}", TypeAttributes.Public | TypeAttributes.Sealed | TypeAttributes.SequentialLayout, typeof(ValueType));

void Layout(string what, params CustomAttributeBuilder[] attributes) => Show(what, () =>
{
    var type = Struct();
    foreach (var attribute in attributes) type.SetCustomAttribute(attribute);
    type.DefineField("Letter", typeof(char), FieldAttributes.Public);
    type.DefineField("Number", typeof(int), FieldAttributes.Public);
    Type made = type.CreateType();
    var stated = made.StructLayoutAttribute;
    return $"{stated.Value} {stated.Pack} {stated.Size} {stated.CharSet} {made.GetCustomAttributesData().Count} {Marshal.SizeOf(made)}";
});

void Field(Type held, UnmanagedType kind, params (string, object)[] named) => Show($"{held.Name} as {kind}", () =>
{
    var type = Struct();
    type.DefineField("F", held, FieldAttributes.Public).SetCustomAttribute(Make<MarshalAsAttribute>(kind, named));
    Type made = type.CreateType();
    return $"{made.GetField("F").Attributes} {Marshal.SizeOf(made)}";
});

void Import(string name, Type result, Type parameter, object argument, CustomAttributeBuilder import, CustomAttributeBuilder marshalAs = null) =>
    Show(name, () =>
    {
        var type = module.DefineType($"C{count++}", TypeAttributes.Public);
        var method = type.DefineMethod(name, MethodAttributes.Public | MethodAttributes.Static, result, [parameter]);
        method.SetCustomAttribute(import);
        if (marshalAs != null) method.DefineParameter(1, ParameterAttributes.None, "value").SetCustomAttribute(marshalAs);
        MethodInfo made = type.CreateType().GetMethod(name);
        var stated = made.GetCustomAttribute<DllImportAttribute>();
        return $"{stated.Value} {stated.EntryPoint} {stated.CharSet} {stated.CallingConvention} {stated.ExactSpelling} " +
            $"{stated.BestFitMapping} {stated.PreserveSig} {made.Invoke(null, [argument])}";
    });

static CustomAttributeBuilder Make<T>(object argument, params (string Name, object Value)[] named)
{
    object[] arguments = argument == null ? [] : [argument];
    return new(typeof(T).GetConstructor([.. arguments.Select(each => each.GetType())]), arguments,
        named.Select(each => typeof(T).GetField(each.Name)).ToArray(), [.. named.Select(each => each.Value)]);
}

static void Show(string what, Func<object> action)
{
    try { Console.WriteLine($"{what}: {action()}"); }
    catch (Exception error) { Console.WriteLine($"{what}: {error.GetType().Name}"); }
}

public class Padding(string cookie) : ICustomMarshaler
{
    public static ICustomMarshaler GetInstance(string cookie) => new Padding(cookie);
    public nint MarshalManagedToNative(object value) => Marshal.StringToCoTaskMemUTF8(value + cookie);
    public object MarshalNativeToManaged(nint native) => null;
    public void CleanUpNativeData(nint native) => Marshal.FreeCoTaskMem(native);
    public void CleanUpManagedData(object value) { }
    public int GetNativeDataSize() => -1;
}

// Types whose members are defined in turns and refer to each other, with every kind of row that a TypeBuilder writes.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using static System.Reflection.Emit.OpCodes;

static class Program
{
    const MethodAttributes Static = MethodAttributes.Public | MethodAttributes.Static;

    static CustomAttributeBuilder Note(string text) => new(typeof(ObsoleteAttribute).GetConstructor([typeof(string)]), [text]);
    static string NoteOn(ICustomAttributeProvider target) => ((ObsoleteAttribute)target.GetCustomAttributes(typeof(ObsoleteAttribute), false)[0]).Message;

    static void Count(MethodBuilder method, FieldBuilder calls, MethodInfo other, int atZero)
    {
        ILGenerator il = method.GetILGenerator();
        Label more = il.DefineLabel();
        il.Emit(Ldsfld, calls); il.Emit(Ldc_I4_1); il.Emit(Add); il.Emit(Stsfld, calls);
        il.Emit(Ldarg_0); il.Emit(Brtrue, more); il.Emit(Ldc_I4, atZero); il.Emit(Ret);
        il.MarkLabel(more); il.Emit(Ldarg_0); il.Emit(Ldc_I4_1); il.Emit(Sub); il.Emit(Call, other); il.Emit(Ret);
    }

    static void Main()
    {
        var assembly = AssemblyBuilder.DefineDynamicAssembly(new("Turns, Version=2.1"), AssemblyBuilderAccess.RunAndCollect);
        ModuleBuilder module = assembly.DefineDynamicModule("Turns");
        TypeBuilder even = module.DefineType("Even", TypeAttributes.Public), odd = module.DefineType("Odd", TypeAttributes.Public);
        FieldBuilder evenCalls = even.DefineField("Calls", typeof(int), FieldAttributes.Public | FieldAttributes.Static);
        FieldBuilder oddCalls = odd.DefineField("Calls", typeof(int), FieldAttributes.Public | FieldAttributes.Static);
        evenCalls.SetCustomAttribute(Note("field"));
        even.DefineField("Limit", typeof(string), FieldAttributes.Public | FieldAttributes.Static | FieldAttributes.Literal).SetConstant("none");
        odd.DefineField("Partner", even, FieldAttributes.Public);
        MethodBuilder isEven = even.DefineMethod("Test", Static, typeof(bool), [typeof(int)]), isOdd = odd.DefineMethod("Test", Static, typeof(bool), [typeof(int)]);
        Count(isEven, evenCalls, isOdd, 1);
        Count(isOdd, oddCalls, isEven, 0);
        isEven.SetCustomAttribute(Note("method"));
        isEven.DefineParameter(1, ParameterAttributes.Optional, "number").SetConstant(12);

        MethodBuilder first = even.DefineMethod("First", Static);
        GenericTypeParameterBuilder t = first.DefineGenericParameters("T")[0];
        t.SetInterfaceConstraints(typeof(IComparable));
        first.SetSignature(t, null, null, [typeof(List<>).MakeGenericType(t)], null, null);
        ILGenerator il = first.GetILGenerator();
        il.DeclareLocal(t);
        il.BeginExceptionBlock();
        il.Emit(Ldarg_0); il.Emit(Ldc_I4_0); il.Emit(Callvirt, TypeBuilder.GetMethod(typeof(List<>).MakeGenericType(t), typeof(List<>).GetMethod("get_Item"))); il.Emit(Stloc_0);
        il.BeginCatchBlock(typeof(ArgumentException));
        il.EmitWriteLine("the list is empty");
        il.EndExceptionBlock();
        il.Emit(Ldloc_0); il.Emit(Ret);

        MethodBuilder getter = even.DefineMethod("get_Folder", Static | MethodAttributes.SpecialName, typeof(string), []);
        il = getter.GetILGenerator();
        il.Emit(Ldc_I4, 1234); il.Emit(Ldc_I4_0); il.Emit(Call, typeof(Environment).GetMethod("GetFolderPath", [typeof(Environment.SpecialFolder), typeof(Environment.SpecialFolderOption)])); il.Emit(Ret);
        even.DefineProperty("Folder", PropertyAttributes.None, typeof(string), []).SetGetMethod(getter);
        TypeBuilder callback = odd.DefineNestedType("Callback", TypeAttributes.NestedPublic | TypeAttributes.Sealed, typeof(MulticastDelegate));
        callback.DefineConstructor(MethodAttributes.Public, CallingConventions.Standard, [typeof(object), typeof(IntPtr)]).SetImplementationFlags(MethodImplAttributes.Runtime);
        callback.DefineMethod("Invoke", MethodAttributes.Public | MethodAttributes.Virtual, typeof(bool), [typeof(int)]).SetImplementationFlags(MethodImplAttributes.Runtime);

        Type callbackType = callback.CreateType(), oddType = odd.CreateType();
        Console.WriteLine($"before it is created: {assembly.GetType("Even") == null}");
        Type evenType = even.CreateType();
        assembly.SetCustomAttribute(new(typeof(AssemblyTitleAttribute).GetConstructors()[0], ["title"]));
        MethodInfo test = evenType.GetMethod("Test");
        Console.WriteLine($"{test.CreateDelegate(callbackType).DynamicInvoke(3001)} {evenType.GetField("Calls").GetValue(null)} {oddType.GetField("Calls").GetValue(null)}");
        Console.WriteLine(string.Join(" | ", assembly.GetTypes().SelectMany(type => type.GetMembers((BindingFlags)30)).Select(m => $"{m.DeclaringType} {m}").Order(StringComparer.Ordinal)));
        Console.WriteLine($"{NoteOn(test)} {NoteOn(evenType.GetField("Calls"))} {evenType.GetField("Limit").GetValue(null)} {test.GetParameters()[0].DefaultValue}");
        Console.WriteLine($"{evenType.Assembly} {evenType.IsCollectible} {evenType.Assembly.GetCustomAttribute<AssemblyTitleAttribute>().Title}");
        MethodInfo firstOfInt = evenType.GetMethod("First").MakeGenericMethod(typeof(int));
        Console.WriteLine($"{firstOfInt.Invoke(null, [new List<int> { 7 }])} {firstOfInt.Invoke(null, [new List<int>()])}");
        try { evenType.GetMethod("First").MakeGenericMethod(typeof(object)); } catch (ArgumentException) { Console.WriteLine("the constraint holds"); }
        try { evenType.GetProperty("Folder").GetValue(null); } catch (TargetInvocationException e) { Console.WriteLine(e.InnerException.GetType().Name); }

        FieldBuilder data = module.DefineInitializedData("Data", [5, 6, 7], FieldAttributes.Public);
        il = module.DefineGlobalMethod("Second", Static, typeof(int), []).GetILGenerator();
        il.Emit(Ldsflda, data); il.Emit(Ldc_I4_1); il.Emit(Add); il.Emit(Ldind_U1); il.Emit(Ret);
        module.CreateGlobalFunctions();
        Console.WriteLine($"global: {module.GetMethod("Second").Invoke(null, null)}");
    }
}

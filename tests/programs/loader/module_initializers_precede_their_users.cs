// A module initialiser runs before a method that uses its module begins, and before its module's static constructors.
using System;
using System.IO;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;

public class Program
{
    const MethodAttributes Static = MethodAttributes.Public | MethodAttributes.Static;
    static readonly MethodInfo SayMethod = typeof(Program).GetMethod("Say");
    static readonly byte[] Library = MakeLibrary();
    static bool fails;

    public static void Say(string text)
    {
        Console.Write(" " + text);
        if (fails && text == "module") throw new FormatException();
    }

    static void Main()
    {
        Use("call", (il, a) => il.Emit(OpCodes.Call, a.GetType("Plain").GetMethod("Run")));
        Use("call not taken", (il, a) => { var end = il.DefineLabel(); il.Emit(OpCodes.Ldarg_0); il.Emit(OpCodes.Brfalse, end); il.Emit(OpCodes.Call, a.GetType("Plain").GetMethod("Run")); il.MarkLabel(end); });
        Use("field", (il, a) => { il.Emit(OpCodes.Ldsfld, a.GetType("Precise").GetField("Level")); il.Emit(OpCodes.Pop); });
        Use("new", (il, a) => { il.Emit(OpCodes.Newobj, a.GetType("Plain").GetConstructor([])); il.Emit(OpCodes.Pop); });
        Use("typeof", (il, a) => { il.Emit(OpCodes.Ldtoken, a.GetType("Plain")); il.Emit(OpCodes.Pop); });
        Use("method token", (il, a) => { il.Emit(OpCodes.Ldtoken, a.GetType("Plain").GetMethod("Run")); il.Emit(OpCodes.Pop); });
        Use("ldftn", (il, a) => { il.Emit(OpCodes.Ldftn, a.GetType("Plain").GetMethod("Run")); il.Emit(OpCodes.Pop); });
        Use("isinst", (il, a) => { il.Emit(OpCodes.Ldnull); il.Emit(OpCodes.Isinst, a.GetType("Plain")); il.Emit(OpCodes.Pop); });
        Use("array", (il, a) => { il.Emit(OpCodes.Ldc_I4_1); il.Emit(OpCodes.Newarr, a.GetType("Plain")); il.Emit(OpCodes.Pop); });
        Use("argument", (il, a) => { il.Emit(OpCodes.Newobj, typeof(System.Collections.Generic.List<>).MakeGenericType(a.GetType("Plain")).GetConstructor([])); il.Emit(OpCodes.Pop); });
        Use("method argument", (il, a) => { il.Emit(OpCodes.Call, typeof(Array).GetMethod("Empty").MakeGenericMethod(a.GetType("Plain"))); il.Emit(OpCodes.Pop); });
        Use("local", (il, a) => il.DeclareLocal(a.GetType("Plain")));
        Reflect("GetTypes", a => a.GetTypes());
        Reflect("RunClassConstructor", a => RuntimeHelpers.RunClassConstructor(a.GetType("Precise").TypeHandle));
        Reflect("GetUninitializedObject", a => RuntimeHelpers.GetUninitializedObject(a.GetType("Plain")));
        Reflect("CreateInstance", a => Activator.CreateInstance(a.GetType("Precise")));
        Reflect("CreateDelegate", a => a.GetType("Plain").GetMethod("Run").CreateDelegate<Action>());
        Reflect("GetFunctionPointer", a => a.GetType("Plain").GetMethod("Run").MethodHandle.GetFunctionPointer());
        Reflect("Array.CreateInstance", a => Array.CreateInstance(a.GetType("Plain"), 1));
        fails = true;
        Use("failing call", (il, a) => il.Emit(OpCodes.Call, a.GetType("Plain").GetMethod("Run")));
        Reflect("failing GetValue", a => a.GetType("Precise").GetField("Level").GetValue(null));
        Reflect("failing RunClassConstructor", a => RuntimeHelpers.RunClassConstructor(a.GetType("Precise").TypeHandle));
    }

    static void Reflect(string what, Action<Assembly> use)
    {
        Console.Write(what + ":");
        try { use(new AssemblyLoadContext(what).LoadFromStream(new MemoryStream(Library))); }
        catch (Exception error) { for (; error != null; error = error.InnerException) Console.Write($" {error.GetType().Name}{(error as TypeInitializationException)?.TypeName}"); }
        Console.WriteLine();
    }

    static void Use(string what, Action<ILGenerator, Assembly> use) => Reflect(what, library =>
    {
        var user = AssemblyBuilder.DefineDynamicAssembly(new("User"), AssemblyBuilderAccess.Run).DefineDynamicModule("User").DefineType("User");
        var il = Saying(user.DefineMethod("Use", Static, null, [typeof(bool)]).GetILGenerator(), "user");
        use(il, library);
        il.Emit(OpCodes.Ret);
        user.CreateType().GetMethod("Use").Invoke(null, [false]);
    });

    static ILGenerator Saying(ILGenerator il, string text)
    {
        il.Emit(OpCodes.Ldstr, text);
        il.Emit(OpCodes.Call, SayMethod);
        return il;
    }

    static byte[] MakeLibrary()
    {
        var builder = new PersistedAssemblyBuilder(new AssemblyName("Library"), typeof(object).Assembly);
        var module = builder.DefineDynamicModule("Library");
        Saying(module.DefineGlobalMethod(".cctor", Static | MethodAttributes.SpecialName | MethodAttributes.RTSpecialName, typeof(void), []).GetILGenerator(), "module").Emit(OpCodes.Ret);
        module.CreateGlobalFunctions();
        var plain = module.DefineType("Plain", TypeAttributes.Public);
        Saying(plain.DefineMethod("Run", Static, typeof(void), []).GetILGenerator(), "run").Emit(OpCodes.Ret);
        plain.CreateType();
        var precise = module.DefineType("Precise", TypeAttributes.Public);
        precise.DefineField("Level", typeof(int), FieldAttributes.Public | FieldAttributes.Static);
        Saying(precise.DefineTypeInitializer().GetILGenerator(), "class").Emit(OpCodes.Ret);
        precise.CreateType();
        var image = new MemoryStream();
        builder.Save(image);
        return image.ToArray();
    }
}

// As on dotnet, a DynamicMethod may use any member, whoever owns it and whatever skipVisibility says.
using System;
using System.Reflection;
using System.Reflection.Emit;

public class Vault
{
    static int secret = 1;
    internal static int Shared = 2;
    protected static int Kin() => 3;
    class Hidden { }
}

public class Heir : Vault { }

static class Program
{
    const BindingFlags Any = BindingFlags.Static | BindingFlags.NonPublic;

    static void Main()
    {
        (string, Func<DynamicMethod>)[] hosts =
        [
            ("anonymous", () => new("M", typeof(int), [])),
            ("anonymous, skipping", () => new("M", typeof(int), [], true)),
            ("module", () => new("M", typeof(int), [], typeof(Vault).Module)),
            ("other module", () => new("M", typeof(int), [], typeof(Uri).Module)),
            ("other module, skipping", () => new("M", typeof(int), [], typeof(Uri).Module, true)),
            ("owner", () => new("M", typeof(int), [], typeof(Vault))),
            ("heir", () => new("M", typeof(int), [], typeof(Heir))),
            ("stranger", () => new("M", typeof(int), [], typeof(Uri))),
        ];
        Action<ILGenerator>[] uses =
        [
            il => il.Emit(OpCodes.Ldsfld, typeof(Vault).GetField("secret", Any)),
            il => il.Emit(OpCodes.Ldsfld, typeof(Vault).GetField("Shared", Any)),
            il => il.Emit(OpCodes.Call, typeof(Vault).GetMethod("Kin", Any)),
            il => { il.Emit(OpCodes.Ldc_I4_4); il.Emit(OpCodes.Newarr, typeof(Vault).GetNestedType("Hidden", Any)); il.Emit(OpCodes.Ldlen); il.Emit(OpCodes.Conv_I4); },
        ];
        foreach (var (name, host) in hosts)
        {
            Console.Write(name + ":");
            foreach (var use in uses)
            {
                var method = host();
                use(method.GetILGenerator());
                method.GetILGenerator().Emit(OpCodes.Ret);
                try { Console.Write(" " + method.CreateDelegate<Func<int>>()()); }
                catch (Exception e) { Console.Write(" " + e.GetType().Name); }
            }
            Console.WriteLine();
        }
    }
}

// A public class is closed to other assemblies if any class around it is.
using System;
using System.Reflection;
using System.Reflection.Emit;

public class Open
{
    public class Inner { public static int Value = 1; }
    class Private { public class Inner { public static int Value = 2; } }
}

class Internal { public class Middle { public class Inner { public static int Value = 3; } } }

static class Program
{
    static void Main()
    {
        var module = AssemblyBuilder.DefineDynamicAssembly(new("Outsider"), AssemblyBuilderAccess.Run).DefineDynamicModule("M");
        foreach (var name in new[] { "Open+Inner", "Open+Private+Inner", "Internal+Middle+Inner" })
        {
            var user = module.DefineType($"User{name.Length}", TypeAttributes.Public);
            var il = user.DefineMethod("Read", MethodAttributes.Public | MethodAttributes.Static, typeof(int), []).GetILGenerator();
            il.Emit(OpCodes.Ldsfld, Type.GetType(name).GetField("Value"));
            il.Emit(OpCodes.Ret);
            try { Console.WriteLine($"{name}: {user.CreateType().GetMethod("Read").CreateDelegate<Func<int>>()()}"); }
            catch (MemberAccessException e) { Console.WriteLine($"{name}: {e.GetType().Name}"); }
        }
    }
}

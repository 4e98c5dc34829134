// A method overrides only one with the very same signature: an array's rank counts, and so do the kind of a modifier and
// which of two types of one name is meant. Only a public method implements an interface's by name.
using System;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using M = System.Reflection.MethodAttributes;

public class First { public class Item { } }
public class Second { public class Item { } }
public interface IAnswer { string Answer() => "default"; }

static class Program
{
    record Parameter(Type Type, Type Required = null, Type Optional = null);

    static readonly ModuleBuilder module =
        AssemblyBuilder.DefineDynamicAssembly(new("Emitted"), AssemblyBuilderAccess.Run).DefineDynamicModule("Emitted");
    static int count;

    static Type Class(Type parent, M access, string answer, Parameter parameter = null, params Type[] interfaces)
    {
        var type = module.DefineType($"C{count++}", TypeAttributes.Public, parent, interfaces);
        Type[][] Modifiers(Type modifier) => modifier == null ? null : [[modifier]];
        var il = type.DefineMethod("Answer", access | M.Virtual, CallingConventions.Standard, typeof(string), null, null,
            parameter == null ? [] : [parameter.Type], Modifiers(parameter?.Required), Modifiers(parameter?.Optional)).GetILGenerator();
        il.Emit(OpCodes.Ldstr, answer);
        il.Emit(OpCodes.Ret);
        return type.CreateType();
    }

    static void Try(string what, Parameter declared, Parameter candidate)
    {
        var parent = Class(typeof(object), M.Public, "parent", declared);
        var child = Activator.CreateInstance(Class(parent, M.Public, "child", candidate));
        Console.WriteLine($"{what}: {parent.GetMethod("Answer").Invoke(child, [null])}");
    }

    static void Main()
    {
        Parameter required = new(typeof(string), Required: typeof(IsConst)), optional = new(typeof(string), Optional: typeof(IsConst));
        Try("same rank", new(typeof(int[,])), new(typeof(int[,])));
        Try("other rank", new(typeof(int[,])), new(typeof(int[,,])));
        Try("same modifier", required, required);
        Try("optional for required", required, optional);
        Try("no modifier", optional, new(typeof(string)));
        Try("same type", new(typeof(First.Item)), new(typeof(First.Item)));
        Try("namesake", new(typeof(First.Item)), new(typeof(Second.Item)));
        foreach (var access in new[] { M.Public, M.Family })
            Console.WriteLine($"{access}: {((IAnswer)Activator.CreateInstance(Class(typeof(object), access, "class", null, typeof(IAnswer)))).Answer()}");
    }
}

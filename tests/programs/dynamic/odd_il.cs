// IL that C# seldom or never writes: fault blocks, typed references, thrown objects that are no exceptions.
using System;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;

public struct Point { public int X; public string Name; }

public static class Program
{
    const MethodAttributes Static = MethodAttributes.Public | MethodAttributes.Static;
    static readonly ModuleBuilder Module =
        AssemblyBuilder.DefineDynamicAssembly(new("Odd"), AssemblyBuilderAccess.Run).DefineDynamicModule("Odd");
    static string log = "";

    public static void Note(string text) => log += text + " ";
    public static void ThrowIf(bool throws) { if (throws) throw new InvalidOperationException(); }
    static bool Filter() { Note("filter"); return true; }

    static T Build<T>(string name, Action<ILGenerator> emit) where T : Delegate
    {
        var invoke = typeof(T).GetMethod("Invoke");
        var type = Module.DefineType(name);
        var parameters = Array.ConvertAll(invoke.GetParameters(), parameter => parameter.ParameterType);
        var il = type.DefineMethod("Run", Static, invoke.ReturnType, parameters).GetILGenerator();
        emit(il);
        il.Emit(OpCodes.Ret);
        return type.CreateType().GetMethod("Run").CreateDelegate<T>();
    }

    static void EmitNote(ILGenerator il, string text)
    {
        il.Emit(OpCodes.Ldstr, text);
        il.Emit(OpCodes.Call, typeof(Program).GetMethod(nameof(Note)));
    }

    // Often enough for the low thresholds to compile it.
    static void Show(string title, Action action)
    {
        for (int round = 0; round < 20; round++)
        {
            log = "";
            try { action(); }
            catch (RuntimeWrappedException e) { Note($"wrapped {e.WrappedException} {e.StackTrace.Contains("Run")}"); }
            catch (Exception e) when (Filter()) { Note(e.GetType().Name); }
        }
        Console.WriteLine($"{title}: {log.TrimEnd()}");
    }

    static void Faults()
    {
        var run = Build<Action<bool, bool>>("Faults", il =>
        {
            il.BeginExceptionBlock();
            il.BeginExceptionBlock();
            il.Emit(OpCodes.Ldarg_0);
            il.Emit(OpCodes.Call, typeof(Program).GetMethod(nameof(ThrowIf)));
            EmitNote(il, "body");
            il.BeginFaultBlock();
            EmitNote(il, "fault");
            var calm = il.DefineLabel();
            il.Emit(OpCodes.Ldarg_1);
            il.Emit(OpCodes.Brfalse, calm);
            il.ThrowException(typeof(FormatException));
            il.MarkLabel(calm);
            il.EndExceptionBlock();
            il.BeginFinallyBlock();
            EmitNote(il, "finally");
            il.EndExceptionBlock();
        });
        Show("no fault", () => run(false, false));
        Show("fault", () => run(true, false));
        Show("throwing fault", () => run(true, true));
    }

    static void ThrownObjects()
    {
        var raise = Build<Action<object>>("Raise", il => { il.Emit(OpCodes.Ldarg_0); il.Emit(OpCodes.Throw); });
        Show("string", () => raise("text"));
        Show("null", () => raise(null));
        Show("in a filter", () => { try { raise(5); } catch (Exception e) when (e is RuntimeWrappedException { WrappedException: 5 }) { Note("five"); } });
        // An assembly that does not ask for wrapping sees the object itself.
        var catchText = Build<Action<Action>>("CatchText", il =>
        {
            il.BeginExceptionBlock();
            il.Emit(OpCodes.Ldarg_0);
            il.Emit(OpCodes.Callvirt, typeof(Action).GetMethod("Invoke"));
            il.BeginCatchBlock(typeof(string));
            il.Emit(OpCodes.Call, typeof(Program).GetMethod(nameof(Note)));
            il.BeginCatchBlock(typeof(Exception));
            il.Emit(OpCodes.Pop);
            EmitNote(il, "exception");
            il.EndExceptionBlock();
        });
        Show("caught as itself", () => catchText(() => raise("text")));
        Show("after a rethrow", () => catchText(() => { try { raise("again"); } catch (Exception) { throw; } }));
        Show("not caught", () => catchText(() => raise(1.5)));
    }

    static void Bump(TypedReference reference)
    {
        if (__reftype(reference) == typeof(int)) __refvalue(reference, int)++;
        else __refvalue(reference, string) += "!";
    }

    static void TypedReferences()
    {
        Show("references", () =>
        {
            var (number, texts) = (1, new[] { "a" });
            Bump(__makeref(number));
            Bump(__makeref(texts[0]));
            Note($"{number} {texts[0]} {TypedReference.ToObject(__makeref(number))} {TypedReference.GetTargetType(__makeref(texts))}");
        });
        Show("wrong type", () => { long wide = 1; Bump(__makeref(wide)); });
        Show("fields", () =>
        {
            var point = new Point { X = 1 };
            typeof(Point).GetField("Name").SetValueDirect(__makeref(point), "p");
            object boxed = point;
            Bump(TypedReference.MakeTypedReference(boxed, [typeof(Point).GetField("X")]));
            Note($"{point.Name} {typeof(Point).GetField("X").GetValueDirect(__makeref(point))} {((Point)boxed).X}");
        });
        Show("empty", () => Note($"{TypedReference.GetTargetType(default) == null}"));
    }

    static void Blocks()
    {
        var run = Build<Func<long>>("Blocks", il =>
        {
            var (from, to) = (il.DeclareLocal(typeof(long)), il.DeclareLocal(typeof(long)));
            il.Emit(OpCodes.Ldloca, from);
            il.Emit(OpCodes.Ldc_I4, 0x1AB);
            il.Emit(OpCodes.Ldc_I4_3);
            il.Emit(OpCodes.Initblk);
            il.Emit(OpCodes.Ldloca, to);
            il.Emit(OpCodes.Ldloca, from);
            il.Emit(OpCodes.Ldc_I4_2);
            il.Emit(OpCodes.Unaligned, (byte)1);
            il.Emit(OpCodes.Volatile);
            il.Emit(OpCodes.Cpblk);
            il.Emit(OpCodes.Ldloc, to);
        });
        Show("blocks", () => Note($"{run():X}"));
        Show("empty stack", () => Build<Func<int>>($"Empty{Guid.NewGuid():N}", il => il.Emit(OpCodes.Add))());
    }

    static void Main()
    {
        Faults();
        ThrownObjects();
        TypedReferences();
        Blocks();
    }
}

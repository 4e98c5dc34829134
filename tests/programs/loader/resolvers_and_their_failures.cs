// What a resolver throws is the inner exception of the failure, TypeResolve asks for a type that is needed before its
// CreateType, and an image is refused, or gives way to a loaded one, as on dotnet.
using System;
using System.IO;
using System.Reflection;
using System.Reflection.Emit;
using System.Reflection.Metadata;
using System.Reflection.Metadata.Ecma335;
using System.Reflection.PortableExecutable;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;

class Throwing(Exception error) : AssemblyLoadContext
{
    protected override Assembly Load(AssemblyName name) => name.Name == "Needed" ? throw error : null;
}

static class Program
{
    static readonly DirectoryInfo Folder = Directory.CreateTempSubdirectory();

    static void Show(string what, Func<object> ask)
    {
        try { Console.WriteLine($"{what}: {ask()}"); }
        catch (Exception error)
        {
            Console.Write(what + ":");
            for (; error != null; error = error.InnerException) Console.Write(" " + error.GetType().Name);
            Console.WriteLine();
        }
    }

    static void Main()
    {
        Failures();
        UnfinishedTypes();
        Images();
        Folder.Delete(true);
    }

    static void Failures()
    {
        var needed = Builder("Needed", 1, module => module.DefineType("Needed", TypeAttributes.Public).CreateType());
        var parent = new AssemblyLoadContext("first").LoadFromAssemblyPath(Save(needed)).GetType("Needed");
        var user = Save(Builder("User", 1, module =>
        {
            module.DefineType("Heir", TypeAttributes.Public, parent).CreateType();
            var type = module.DefineType("User", TypeAttributes.Public);
            var il = type.DefineMethod("Make", MethodAttributes.Public | MethodAttributes.Static, typeof(object), []).GetILGenerator();
            il.Emit(OpCodes.Newobj, parent.GetConstructor([]));
            il.Emit(OpCodes.Ret);
            type.CreateType();
        }));
        foreach (var error in new Exception[] { new FormatException(), new FileNotFoundException(), new BadImageFormatException(), new FileLoadException() })
        {
            Show("call", () => new Throwing(error).LoadFromAssemblyPath(user).GetType("User").GetMethod("Make").Invoke(null, null));
            Show("parent", () => new Throwing(error).LoadFromAssemblyPath(user).GetType("Heir", true));
            Show("by name", () => new Throwing(error).LoadFromAssemblyName(new("Needed")));
        }
    }

    static void UnfinishedTypes()
    {
        var module = AssemblyBuilder.DefineDynamicAssembly(new("Late"), AssemblyBuilderAccess.Run).DefineDynamicModule("Late");
        TypeBuilder outer = module.DefineType("Space.Outer", TypeAttributes.Public), pending = null;
        AppDomain.CurrentDomain.TypeResolve += (_, e) =>
        {
            Console.WriteLine($"asked for {e.Name} by {e.RequestingAssembly.GetName().Name}");
            return pending?.CreateType().Assembly;
        };
        pending = outer.DefineNestedType("Inner", TypeAttributes.NestedPublic | TypeAttributes.Sealed, typeof(ValueType));
        outer.DefineField("inner", pending, FieldAttributes.Public);
        Show("nested struct", () => outer.CreateType().GetField("inner").FieldType);

        var caller = module.DefineType("Caller", TypeAttributes.Public);
        pending = module.DefineType("Space.Callee", TypeAttributes.Public);
        var il = caller.DefineMethod("Make", MethodAttributes.Public | MethodAttributes.Static, typeof(object), []).GetILGenerator();
        il.Emit(OpCodes.Newobj, pending.DefineDefaultConstructor(MethodAttributes.Public));
        il.Emit(OpCodes.Ret);
        Show("callee", () => caller.CreateType().GetMethod("Make").Invoke(null, null));

        pending = null;
        var holder = module.DefineType("Holder");
        holder.DefineField("never", module.DefineType("Never", TypeAttributes.Sealed, typeof(ValueType)), FieldAttributes.Public);
        Show("never created", () => holder.CreateType());
    }

    static void Images()
    {
        var context = new AssemblyLoadContext("plug-ins");
        var second = Save(Builder("Twice", 2));
        Show("first", () => context.LoadFromAssemblyPath(second).GetName().Version);
        Show("the same again", () => context.LoadFromAssemblyPath(second).GetName().Version);
        foreach (int version in new[] { 1, 2, 3 })
            Show($"then version {version}", () => context.LoadFromAssemblyPath(Save(Builder("TWICE", version))).GetName().Version);
        Show("own copy of a framework assembly", () => context.LoadFromAssemblyPath(Save(Builder("System.Linq", 4))).GetName().Version);
        Show("older copy of a loaded one", () => Assembly.LoadFrom(Save(Builder("System.Console", 4))).GetName().Version);
        Show("older copy from a stream", () => AssemblyLoadContext.Default.LoadFromStream(File.OpenRead(Save(Builder("System.Web", 1)))).GetName().Version);
        Show("older copy of the program", () => Assembly.LoadFrom(Save(Builder(typeof(Program).Assembly.GetName().Name, 0))) == typeof(Program).Assembly);
        Show("LoadFile", () => Assembly.LoadFile(Save(Builder("System.Console", 4))).GetName().Version);
        Show("another CoreLib", () => context.LoadFromAssemblyPath(Save(Builder("System.Private.CoreLib", 4))).GetName().Version);
        Show("CoreLib in any case", () => context.LoadFromAssemblyName(new("system.private.corelib")).GetName().Name);

        var contract = Builder("Contract", 1);
        contract.SetCustomAttribute(new(typeof(ReferenceAssemblyAttribute).GetConstructor([]), []));
        var path = Save(contract);
        Show("reference assembly from bytes", () => Assembly.Load(File.ReadAllBytes(path)));
        Show("reference assembly's name", () => AssemblyName.GetAssemblyName(path).Name);
        foreach (var (machine, flags) in new[] { (Machine.I386, CorFlags.ILOnly | CorFlags.Requires32Bit | CorFlags.Prefers32Bit), (Machine.I386, CorFlags.ILOnly | CorFlags.Requires32Bit), (Machine.ArmThumb2, CorFlags.ILOnly), (Machine.IA64, CorFlags.ILOnly), (Machine.I386, default) })
        {
            var image = new BlobBuilder();
            var metadata = new MetadataRootBuilder(Builder("Foreign", 1).GenerateMetadata(out var il, out _));
            new ManagedPEBuilder(new PEHeaderBuilder(machine, imageCharacteristics: Characteristics.Dll | Characteristics.ExecutableImage), metadata, il, flags: flags).Serialize(image);
            Show($"{machine}, {flags}", () => Assembly.Load(image.ToArray()).GetName().Name);
        }
    }

    static PersistedAssemblyBuilder Builder(string name, int version, Action<ModuleBuilder> fill = null)
    {
        var builder = new PersistedAssemblyBuilder(new AssemblyName(name) { Version = new(version, 0, 0, 0) }, typeof(object).Assembly);
        var module = builder.DefineDynamicModule(name);
        fill?.Invoke(module);
        return builder;
    }

    static string Save(PersistedAssemblyBuilder builder)
    {
        var path = Path.Combine(Folder.CreateSubdirectory(Guid.NewGuid().ToString()).FullName, builder.GetName().Name + ".dll");
        builder.Save(path);
        return path;
    }
}

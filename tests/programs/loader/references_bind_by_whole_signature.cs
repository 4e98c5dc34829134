// A client is built against one version of a library and run against another. Each use binds to the member that it was
// built against, wherever in the ancestry a method has moved, or fails with dotnet's exception.
using System;
using System.Collections.Generic;
using System.IO;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.Loader;
using F = System.Reflection.FieldAttributes;
using M = System.Reflection.MethodAttributes;

static class Program
{
    const M Static = M.Public | M.Static;

    static void Main()
    {
        var old = Load(new AssemblyLoadContext("old"), Library(isNew: false));
        Type widget = old.GetType("Shop.Widget"), box = old.GetType("Shop.Box`1").MakeGenericType(typeof(int));
        var client = new PersistedAssemblyBuilder(new AssemblyName("Client"), typeof(object).Assembly);
        var uses = client.DefineDynamicModule("Client").DefineType("Uses", TypeAttributes.Public);
        var names = new List<string>();
        void Use(string name, Action<ILGenerator> body)
        {
            var il = uses.DefineMethod(name, Static, typeof(object), []).GetILGenerator();
            body(il);
            il.Emit(OpCodes.Ret);
            names.Add(name);
        }
        void Call(MethodInfo method) => Use(method.Name, il =>
        {
            if (!method.IsStatic) il.Emit(OpCodes.Ldnull);
            foreach (var parameter in method.GetParameters())
                il.Emit(parameter.ParameterType.IsByRef ? OpCodes.Ldloca : OpCodes.Ldloc, il.DeclareLocal(parameter.ParameterType.IsByRef ? parameter.ParameterType.GetElementType() : parameter.ParameterType));
            il.Emit(OpCodes.Call, method);
        });
        foreach (var name in new[] { "Retyped", "Volatile", "Raised", "Instance", "Constant" })
            Use(name, il => il.Emit(OpCodes.Ldsfld, widget.GetField(name)));
        Use("BoxField", il => il.Emit(OpCodes.Ldsfld, box.GetField("Item")));
        foreach (var name in new[] { "Moved", "Result", "Static", "Modified", "Many", "Nested" }) Call(widget.GetMethod(name));
        Call(widget.GetMethod("Arity").MakeGenericMethod(typeof(int)));
        Call(widget.GetMethod("Constrained").MakeGenericMethod(typeof(int)));
        Call(box.GetMethod("Put"));
        Call(box.GetMethod("Lifted"));
        Call(old.GetType("Shop.Outer+Inner").GetMethod("Gone"));
        foreach (var name in new[] { "WasStruct", "WasClass" })
        {
            Use(name, il => { il.Emit(OpCodes.Ldloca, il.DeclareLocal(old.GetType("Shop." + name))); il.Emit(OpCodes.Pop); il.Emit(OpCodes.Ldnull); });
            Use(name + "Argument", il => il.Emit(OpCodes.Newobj, typeof(List<>).MakeGenericType(old.GetType("Shop." + name)).GetConstructor([])));
            Use(name + "Generic", il => { il.Emit(OpCodes.Ldc_I4_0); il.Emit(OpCodes.Newarr, old.GetType($"Shop.{name}`1").MakeGenericType(typeof(int))); });
        }
        Use("Strict", il => { il.Emit(OpCodes.Ldtoken, old.GetType("Shop.Strict`1").MakeGenericType(typeof(int))); il.Emit(OpCodes.Call, typeof(Type).GetMethod("GetTypeFromHandle")); });
        Use("StrictLocal", il => il.Emit(OpCodes.Ldloc, il.DeclareLocal(old.GetType("Shop.Strict`1").MakeGenericType(typeof(int)))));
        Use("NowAbstract", il => il.Emit(OpCodes.Newobj, old.GetType("Shop.NowAbstract").GetConstructor([])));
        Use("RemovedType", il => il.Emit(OpCodes.Newobj, old.GetType("Shop.Removed").GetConstructor([])));
        uses.CreateType();

        var context = new AssemblyLoadContext("new");
        Load(context, Library(isNew: true));
        var loaded = Load(context, client).GetType("Uses");
        foreach (var name in names)
        {
            try { Console.WriteLine($"{name}: gave {loaded.GetMethod(name).Invoke(null, null) ?? "null"}"); }
            catch (TargetInvocationException e) when (e.InnerException is InvalidProgramException or BadImageFormatException) { Console.WriteLine($"{name}: {e.InnerException.GetType().Name}"); }
            catch (TargetInvocationException e) { Console.WriteLine($"{name}: {e.InnerException.GetType().Name}: {e.InnerException.Message}"); }
        }
    }

    static MethodBuilder Method(TypeBuilder owner, string name, M attributes, Type returns, params Type[] parameters) =>
        Body(owner.DefineMethod(name, attributes, returns, parameters));

    static MethodBuilder Body(MethodBuilder method)
    {
        method.GetILGenerator().Emit(OpCodes.Ldstr, method.DeclaringType.Name);
        method.GetILGenerator().Emit(OpCodes.Ret);
        return method;
    }

    static PersistedAssemblyBuilder Library(bool isNew)
    {
        var builder = new PersistedAssemblyBuilder(new AssemblyName("Library"), typeof(object).Assembly);
        var module = builder.DefineDynamicModule("Library");
        var all = new List<TypeBuilder>();
        TypeBuilder Define(string name, Type parent = null, TypeAttributes attributes = 0)
        {
            all.Add(module.DefineType("Shop." + name, TypeAttributes.Public | attributes, parent));
            return all[^1];
        }
        Type text = typeof(string), changed = isNew ? typeof(object) : text;
        var part = Define("Part");
        var widget = Define("Widget", part);
        widget.DefineField("Retyped", changed, F.Public | F.Static);
        widget.DefineField("Volatile", text, isNew ? [typeof(IsVolatile)] : null, null, F.Public | F.Static);
        (isNew ? part : widget).DefineField("Raised", text, F.Public | F.Static);
        widget.DefineField("Instance", text, F.Public | (isNew ? 0 : F.Static));
        var constant = widget.DefineField("Constant", text, F.Public | F.Static | (isNew ? F.Literal : 0));
        if (isNew) constant.SetConstant("constant");
        Method(isNew ? part : widget, "Moved", Static, text);
        Method(widget, "Result", Static, changed);
        Method(widget, "Static", isNew ? M.Public : Static, text);
        Body(widget.DefineMethod("Modified", Static, CallingConventions.Standard, text, null, isNew ? [typeof(IsConst)] : null, [], null, null));
        if (!isNew) Method(widget, "Many", Static, typeof(object), typeof(int).MakeByRefType(), typeof(string[]), typeof(long[,]), typeof(Dictionary<int, Uri>), typeof(byte*), typeof(nint), typeof(Guid));
        if (!isNew) Method(widget, "Nested", Static, text, typeof(Environment.SpecialFolder));
        var arity = Method(widget, "Arity", Static, text);
        arity.SetParameters(arity.DefineGenericParameters(isNew ? ["A", "B"] : ["A"])[0]);
        Method(widget, "Constrained", Static, text).DefineGenericParameters("A")[0].SetGenericParameterAttributes(isNew ? GenericParameterAttributes.ReferenceTypeConstraint : 0);

        var holder = Define("Holder`2");
        var held = holder.DefineGenericParameters("K", "V");
        var constructor = holder.DefineDefaultConstructor(M.Public);
        var box = Define("Box`1");
        var item = box.DefineGenericParameters("T")[0];
        box.SetParent(holder.MakeGenericType(text, item));
        box.DefineConstructor(M.Public, CallingConventions.Standard, []).GetILGenerator().Emit(OpCodes.Ret);
        box.DefineField("Item", isNew ? typeof(int) : item, F.Public | F.Static);
        Method(box, "Put", Static, text, isNew ? typeof(int) : item);
        Method(isNew ? holder : box, "Lifted", Static, text, isNew ? held[1] : item);

        all.Add(Define("Outer").DefineNestedType("Inner", TypeAttributes.NestedPublic));
        if (!isNew) Method(all[^1], "Gone", Static, text);
        foreach (var (name, isStruct) in new[] { ("WasStruct", !isNew), ("WasClass", isNew) })
        {
            Define(name, isStruct ? typeof(ValueType) : null, TypeAttributes.Sealed);
            Define(name + "`1", isStruct ? typeof(ValueType) : null, TypeAttributes.Sealed).DefineGenericParameters("T");
        }
        Define("Strict`1").DefineGenericParameters("T")[0].SetGenericParameterAttributes(isNew ? GenericParameterAttributes.ReferenceTypeConstraint : 0);
        Define("NowAbstract", null, isNew ? TypeAttributes.Abstract : 0).DefineDefaultConstructor(M.Public);
        if (!isNew) Define("Removed");
        all.ForEach(type => type.CreateType());
        return builder;
    }

    static Assembly Load(AssemblyLoadContext context, PersistedAssemblyBuilder builder)
    {
        var image = new MemoryStream();
        builder.Save(image);
        image.Position = 0;
        return context.LoadFromStream(image);
    }
}

// IL that loads a constant, boxes a ref struct, leaves out generic arguments or skips an override fails as on dotnet.
// A method with no body is refused only when it is called, and classes nest deeply.
using System;
using System.Reflection;
using System.Reflection.Emit;

var module = AssemblyBuilder.DefineDynamicAssembly(new("E"), AssemblyBuilderAccess.Run).DefineDynamicModule("E");
Try("Constant", (type, il) =>
{
    var constant = type.DefineField("C", typeof(int), FieldAttributes.Static | FieldAttributes.Literal);
    constant.SetConstant(1);
    il.Emit(OpCodes.Ldsfld, constant);
    il.Emit(OpCodes.Pop);
});
Try("BoxedSpan", (_, il) =>
{
    il.Emit(OpCodes.Ldloc, il.DeclareLocal(typeof(Span<int>)));
    il.Emit(OpCodes.Box, typeof(Span<int>));
    il.Emit(OpCodes.Pop);
});
Try("NoArguments", (_, il) =>
{
    il.Emit(OpCodes.Ldloca, il.DeclareLocal(typeof(int?)));
    il.Emit(OpCodes.Initobj, module.GetTypeMetadataToken(typeof(Nullable<>)));
});
Try("SkippedOverride", (_, il) =>
{
    il.Emit(OpCodes.Ldtoken, typeof(Uri));
    il.Emit(OpCodes.Call, typeof(Type).GetMethod("GetTypeFromHandle"));
    il.Emit(OpCodes.Call, typeof(Type).GetMethod("get_TypeHandle"));
    il.Emit(OpCodes.Pop);
});
Try("NoBody", (type, il) => il.Emit(OpCodes.Call, type.DefineMethod("Empty", MethodAttributes.Static)));

var nested = module.DefineType("Outermost", TypeAttributes.Public);
for (int depth = 0; depth < 100; depth++)
{
    var outer = nested;
    nested = outer.DefineNestedType("N", TypeAttributes.NestedPublic);
    outer.CreateType();
}
Console.WriteLine(nested.CreateType().FullName.Length);

void Try(string name, Action<TypeBuilder, ILGenerator> body)
{
    var type = module.DefineType(name, TypeAttributes.Public);
    var il = type.DefineMethod("Run", MethodAttributes.Public | MethodAttributes.Static).GetILGenerator();
    body(type, il);
    il.Emit(OpCodes.Ret);
    var run = type.CreateType().GetMethod("Run");
    try { Console.WriteLine($"{name}: ran {run.Invoke(null, null)}"); }
    catch (TargetInvocationException error) { Console.WriteLine($"{name}: {error.InnerException.GetType().Name}"); }
}

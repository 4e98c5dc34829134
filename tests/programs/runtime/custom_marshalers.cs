// ICustomMarshaler on parameters and results, and the padding of a marshalled struct.
using System;
using System.Runtime.InteropServices;

class Words(string separator) : ICustomMarshaler
{
    public static ICustomMarshaler GetInstance(string cookie) => new Words(cookie);
    public nint MarshalManagedToNative(object words) => Marshal.StringToCoTaskMemUTF8(string.Join(separator, (string[])words));
    public object MarshalNativeToManaged(nint text) => Marshal.PtrToStringUTF8(text).Split(separator);
    public void CleanUpManagedData(object words) { }
    public int GetNativeDataSize() => -1;

    public void CleanUpNativeData(nint text)
    {
        Console.WriteLine($"free {Marshal.PtrToStringUTF8(text)}");
        Marshal.FreeCoTaskMem(text);
    }
}

struct Padded { public bool Flag; public double Value; }

static class Program
{
    [DllImport("libc")]
    static extern nint strlen([MarshalAs(UnmanagedType.CustomMarshaler, MarshalTypeRef = typeof(Words), MarshalCookie = "--")] string[] words);

    [DllImport("libc")]
    [return: MarshalAs(UnmanagedType.CustomMarshaler, MarshalType = "Words", MarshalCookie = ",")]
    static extern string[] strdup(string text);

    [DllImport("libc", EntryPoint = "strlen")]
    static extern nint Unknown([MarshalAs(UnmanagedType.CustomMarshaler, MarshalType = "Absent")] object value);

    static void Main()
    {
        Console.WriteLine(strlen(["a", "bc"]));
        Console.WriteLine(string.Join(" ", strdup("x,y,z")));
        try { Unknown(""); }
        catch (TypeLoadException) { Console.WriteLine("no such marshaler"); }

        nint block = Marshal.AllocHGlobal(16);
        Marshal.WriteInt64(block, -1);
        Marshal.StructureToPtr(new Padded { Flag = true }, block, false);
        Console.WriteLine(Marshal.ReadInt64(block));
    }
}

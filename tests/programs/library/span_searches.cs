// Searching, comparing and transcoding spans, at every length around the sizes of vectors, and unaligned.
using System;
using System.Numerics;
using System.Runtime.InteropServices;
using System.Text;

static class Program
{
    static uint hash, seed = 1;
    static int Next(int limit) => (int)((seed = seed * 1664525 + 1013904223) >> 8) % limit;
    static void Add(int value) => hash = hash * 31 + (uint)value;
    static void Report(string name) { Console.WriteLine($"{name}: {hash}"); hash = 0; }

    static void Search<T>(int top) where T : unmanaged, IBinaryInteger<T>
    {
        T Value() => T.CreateTruncating(top - Next(20));
        for (int length = 0; length < 70; length++)
        {
            Span<T> items = MemoryMarshal.Cast<byte, T>(new byte[8 * length + 1].AsSpan(1))[..length];
            T a = Value(), b = Value(), c = Value();
            items.Fill(a);
            if (length > 0) items[Next(length)] = b;
            Add(items.IndexOfAnyExcept(a)); Add(items.LastIndexOfAnyExcept(a)); Add(items.IndexOfAnyExcept(a, c)); Add(items.IndexOfAnyExcept(a, b, c));
            foreach (ref T item in items) item = Value();
            Add(items.IndexOf(a)); Add(items.LastIndexOf(a)); Add(items.IndexOfAny(a, b)); Add(items.IndexOfAny(a, b, c));
            Add(items.Contains(c) ? 1 : 0); Add(items.Count(a));
            Add(items.IndexOfAnyInRange(T.Min(a, b), T.Max(a, b))); Add(items.IndexOfAnyExceptInRange(T.Min(a, b), T.Max(a, b)));
            Span<T> other = items.ToArray();
            Add(items.SequenceEqual(other) ? 1 : 0);
            for (int i = 0; i < length; i++)
            {
                other[i] += T.One;
                Add(items.SequenceEqual(other) ? 1 : 0); Add(items.CommonPrefixLength(other)); Add(Math.Sign(items.SequenceCompareTo(other)));
                Add(items.IndexOf(other.Slice(i, Next(Math.Min(5, length - i + 1)))));
                other[i] -= T.One;
                Add(items.IndexOf(other[i..])); Add(Math.Sign(items[..i].SequenceCompareTo(other)));
            }
        }
        Report(typeof(T).Name);
    }

    static void Main()
    {
        Search<byte>(255); Search<sbyte>(10); Search<char>(0x8008); Search<short>(10); Search<int>(10); Search<long>(10);
        for (int length = 0; length < 70; length++)
            foreach (string odd in new[] { "", "\x7f", "\x80", "Ā", "日", "😀", "\ud800", "\udc00" })
            {
                string text = new string('a', length).Insert(Next(length + 1), odd);
                byte[] bytes = Encoding.UTF8.GetBytes(text);
                foreach (byte b in bytes) Add(b);
                foreach (char c in Encoding.UTF8.GetString(bytes) + Encoding.ASCII.GetString(bytes)) Add(c);
                foreach (char c in Encoding.UTF8.GetString(bytes, 0, Next(bytes.Length + 1))) Add(c);
            }
        Report("transcoding");
        Console.WriteLine($"{string.CompareOrdinal("apple", "apricot")} {"ab".AsSpan().SequenceCompareTo("abcd")}");
    }
}

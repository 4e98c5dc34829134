// Splits text into words and numbers, and counts them in a table of its own: characters, comparisons and hashing.
using System;
using System.Text;

sealed class Entry { public string Word; public int Count; public Entry Next; }

static class Program
{
    static readonly Entry[] Buckets = new Entry[251];

    static bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

    static bool Matches(string word, string text, int start, int length)
    {
        if (word.Length != length) return false;
        for (int i = 0; i < length; i++)
            if (word[i] != text[start + i]) return false;
        return true;
    }

    static Entry Find(string text, int start, int length)
    {
        uint hash = 2166136261;
        for (int i = start; i < start + length; i++) hash = (hash ^ text[i]) * 16777619;
        uint bucket = hash % (uint)Buckets.Length;
        for (Entry entry = Buckets[bucket]; entry != null; entry = entry.Next)
            if (Matches(entry.Word, text, start, length)) return entry;
        return Buckets[bucket] = new Entry { Word = text.Substring(start, length), Next = Buckets[bucket] };
    }

    static long Parse(string text)
    {
        long sum = 0;
        for (int at = 0; at < text.Length;)
        {
            int start = at;
            if (IsLetter(text[at]))
            {
                while (at < text.Length && IsLetter(text[at])) at++;
                sum += ++Find(text, start, at - start).Count;
            }
            else if (char.IsDigit(text[at]))
            {
                int number = 0;
                while (at < text.Length && char.IsDigit(text[at])) number = number * 10 + (text[at++] - '0');
                sum += number;
            }
            else at++;
        }
        return sum;
    }

    static void Main(string[] args)
    {
        int scale = args.Length > 0 ? int.Parse(args[0]) : 100;
        string[] words = { "guard", "Merchant", "says", "gold", "the", "northern", "gate", "opens", "at", "dawn", "unless" };
        var text = new StringBuilder();
        for (int i = 0; i < 4000; i++) text.Append(words[i * i % 11]).Append(i % 5 == 0 ? "s, " + i : "").Append(' ');
        string script = text.ToString();
        long checksum = 0;
        for (int round = 0; round < 15 * scale; round++) checksum = checksum * 7 + Parse(script);
        Console.WriteLine("checksum " + checksum);
    }
}

// Calls that preserve every register.

static int PreservesRegistersAcrossARareCall(int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
    {
        if (i == 500) Opaque();
        sum += i;
    }
    return sum;
}
/* fires on PreservesRegistersAcrossARareCall(1000)
*/

static int MakesAFrequentCallPlainly(int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
    {
        if (i % 4 == 0) Opaque();
        sum += i;
    }
    return sum;
}
/* holds back on MakesAFrequentCallPlainly(1000)
*/

// Its handler needs the values in the frame.
static int MakesAProtectedCallPlainly(int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
    {
        try { if (i == 500) Opaque(); } catch { sum = 0; }
        sum += i;
    }
    return sum;
}
/* holds back on MakesAProtectedCallPlainly(1000)
*/

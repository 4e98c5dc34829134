// Writes out the turns of short loops.

static int SumsTheNeighbours(int[] row, int at)
{
    int sum = 0;
    for (int step = -1; step <= 1; step++)
        if (step != 0) sum += row[at + step];
    return sum;
}
/* fires on SumsTheNeighbours(new int[4], 1)
*/

static int TakesANestFromWithin(int x)
{
    for (int i = 0; i < 2; i++)
        for (int j = 4; j > 0; j -= 2) x = x * j + i;
    return x;
}
/* fires on TakesANestFromWithin(i)
*/

static int LeavesManyTurns(int x)
{
    for (int i = 0; i < 10; i++) x = x * 3 + i;
    return x;
}
/* holds back on LeavesManyTurns(i)
*/
